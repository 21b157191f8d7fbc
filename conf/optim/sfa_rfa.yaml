defaults: [_adam, _self_]

lr: 7.0e-4
batch_size: 8
epochs: 30
steps: -1
