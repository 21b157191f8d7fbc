# The optimizer of a model that has no file in optim/. Without a file in loss/, it trains on CD-L1.
optim:
  lr: 1.0e-3
  batch_size: 8
  epochs: 30
  steps: -1
  optimizer:
    _target_: torch.optim.Adam
    _partial_: true
    lr: ${optim.lr}
  schedule: null
