# @package _global_
defaults: [_recent, _self_]

model:
  input_points: 512
  key_points: 64
  factors: [2, 8]
  width: 16
  attention_width: 16
  neighbours: 8
  heads: 1
  scale: 8.0
