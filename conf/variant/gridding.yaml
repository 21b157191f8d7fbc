# @package _global_
# VE-PCN without edges, on GRNet's gridding.
model:
  edges: none
  grid: gridding
