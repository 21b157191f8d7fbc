# @package _global_
# MendNet: no mirror images.
model:
  mirrors: []
