# @package _global_
# MendNet: only the mirror image in z.
model:
  mirrors: [z]
