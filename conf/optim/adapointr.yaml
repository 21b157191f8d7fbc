defaults:
  - _pointr
  - _self_
  - optional adapointr_on@_here_: ${data}

lr: 1.0e-4
batch_size: 16
epochs: 601
