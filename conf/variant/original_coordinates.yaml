# @package _global_
# SFA: no T-Net.
model:
  missing_coordinates: original
