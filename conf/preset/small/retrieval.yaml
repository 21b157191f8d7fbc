# @package _global_
model:
  input_points: 512
  shapes: 1024
