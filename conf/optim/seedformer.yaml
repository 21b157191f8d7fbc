defaults:
  - _adam
  - _self_
  - optional seedformer_on@_here_: ${data}

lr: 1.0e-3
batch_size: 48
epochs: 400
steps: -1
schedule:
  _target_: pointmend.training.schedules.EpochDecay
  every: 150
  factor: 0.1
  warmup: 20
