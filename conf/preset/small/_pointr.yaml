# @package _global_
defaults: [_recent, _self_]

model:
  input_points: 1024
  sampled: 128
  centres: 64
  edge_widths: [8, 16, 32, 32, 64]
  width: 64
  heads: 2
  depths: [2, 2]
  code_width: 128
