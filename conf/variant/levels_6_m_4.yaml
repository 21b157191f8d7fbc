# @package _global_
# GLFA: each part gets m of the levels.
model:
  levels: 6
  glfa_levels: 4
