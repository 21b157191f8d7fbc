# The recipe of the authors' code of 2023.
defaults: [_adam, _self_]

lr: 1.0e-3
batch_size: 32
epochs: 399
steps: -1
schedule:
  every: 50
  factor: 0.5
  interval: epoch
