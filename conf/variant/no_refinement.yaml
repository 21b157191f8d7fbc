# @package _global_
# SFA: the coarse cloud is the output.
model:
  refine: false
