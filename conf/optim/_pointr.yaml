steps: -1
optimizer:
  _target_: pointmend.training.optimizers.MatrixDecayAdamW
  _partial_: true
  lr: ${optim.lr}
  weight_decay: 5.0e-4
  fused: true
schedule:
  _target_: pointmend.training.schedules.EpochDecay
  every: 21
  factor: 0.9
  floor: 0.02
  momentum: 0.9  # the initial momentum of the batch normalization layers
