# @package _global_
defaults: [_recent, _self_]

model:
  input_points: 512
  centres: [128, 32]
  start_points: 128
  factors: [1, 2, 8]
  width: 32
  attention_width: 16
  code_width: 128
  group_size: 8
  neighbours: 6
