# @package _global_
# For benchmarks of 2,048 points.
defaults:
  - override /model: topnet
  - _self_

model:
  fan_outs: [4, 4, 4, 4, 8]
