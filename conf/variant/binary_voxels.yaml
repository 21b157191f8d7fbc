# @package _global_
# VE-PCN without edges, on binary voxels.
model:
  edges: none
  grid: binary
