# For runs of minutes: a high learning rate that decays to zero.
lr: 4.0e-3
batch_size: 8
epochs: 30
steps: 2048
optimizer:
  _target_: torch.optim.AdamW
  _partial_: true
  lr: ${optim.lr}
  weight_decay: 0.0
  fused: true
schedule:
  _target_: pointmend.training.schedules.WarmupCosine
  warmup: 0.03
