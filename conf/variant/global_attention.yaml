# @package _global_
# MendNet: attention ignores distance.
model:
  local_attention: false
