# @package _global_
model:
  input_points: 256
  point_widths: [32, 64]
  code_widths: [128, 256]
