defaults: [_adam, _self_]

lr: 7.0e-4
batch_size: 32
epochs: 200
steps: -1
optimizer:
  amsgrad: true
schedule: null
