# @package _global_
defaults: [_encoder, _self_]

model:
  fold_widths: [64, 64]
  grid_side: 45

optim:
  steps: 10240
