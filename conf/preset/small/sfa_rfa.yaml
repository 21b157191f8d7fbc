# @package _global_
defaults: [_ramp, _self_]

model:
  input_points: 384
  level_widths:
    - [16, 32]
    - [32, 48]
    - [48, 64]
    - [64, 96]
    - [96, 128]
    - [96, 128]
  strides: [1, 4, 8, 16, 32, 64]
  radii: [0.07, 0.15, 0.25, 0.4, 0.6, 0.8]
  neighbours: 8
  global_widths: [128, 256]
  tnet_point_widths: [32, 64]
  tnet_pooled_widths: [32]
  expansion_widths: [32, 32]
  point_width: 32
  fold_widths: [32, 32]

optim:
  steps: 2560
