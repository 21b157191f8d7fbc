defaults:
  - _self_
  - optional mend_at@_here_: ${size}

lr: 4.0e-3
batch_size: 16
epochs: 30
steps: -1
optimizer:
  _target_: pointmend.training.optimizers.Muon
  _partial_: true
  lr: ${optim.lr}
  weight_decay: 0.04
schedule:
  _target_: pointmend.training.schedules.WarmupCosine
  warmup: 0.02
