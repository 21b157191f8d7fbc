optimizer:
  _target_: torch.optim.Adam
  _partial_: true
  lr: ${optim.lr}
  weight_decay: 0.0
  amsgrad: false
  fused: true
schedule:
  _target_: pointmend.training.schedules.Staircase
  every: 50000
  factor: 0.7
  floor: 0.0
