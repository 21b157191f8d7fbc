# @package _global_
defaults: [_encoder, _self_]

model:
  fan_outs: [8, 8, 4, 8]
  root_widths: [256, 64]
  level_widths: [128, 64]

optim:
  steps: 6144
