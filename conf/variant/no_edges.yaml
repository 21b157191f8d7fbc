# @package _global_
# VE-PCN without edges.
model:
  edges: none
