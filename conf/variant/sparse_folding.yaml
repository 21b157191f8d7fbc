# @package _global_
# For benchmarks of 2,048 points.
defaults:
  - override /model: folding
  - _self_

model:
  grid_side: 46
