# @package _global_
# For benchmarks of 2,048 points.
defaults:
  - override /model: pcn
  - _self_

model:
  coarse_points: 512
  fold_side: 2
