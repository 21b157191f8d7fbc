defaults:
  - _pointr
  - _self_
  - optional pointr_on@_here_: ${data}

lr: 5.0e-4
batch_size: 48
epochs: 301
