# @package _global_
# VE-PCN: the edges of the partial scan.
model:
  edges: detected
