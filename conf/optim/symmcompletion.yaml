defaults:
  - _self_
  - optional symmcompletion_on@_here_: ${data}

lr: 2.0e-4
batch_size: 48
epochs: 421
steps: -1
optimizer:
  _target_: torch.optim.AdamW
  _partial_: true
  lr: ${optim.lr}
  weight_decay: 5.0e-4
  fused: true
schedule:
  _target_: pointmend.training.schedules.EpochCosine
  warmup: 20
  end: 420
  floor: 0.05
  delay: 1
