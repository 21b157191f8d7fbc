# @package _global_
# VE-PCN: edges predicted by a PCN.
model:
  edges: pcn
