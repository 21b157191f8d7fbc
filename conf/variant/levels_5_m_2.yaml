# @package _global_
# GLFA: each part gets m of the levels.
model:
  levels: 5
  glfa_levels: 2
