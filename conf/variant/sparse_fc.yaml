# @package _global_
# For benchmarks of 2,048 points.
defaults:
  - override /model: fc
  - _self_

model:
  output_points: 2048
