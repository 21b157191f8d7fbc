# @package _global_
# SFA: the ratio of known to missing branches.
model:
  known_branches: 0
  missing_branches: 8
