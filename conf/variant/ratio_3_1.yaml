# @package _global_
# SFA: the ratio of known to missing branches.
model:
  known_branches: 6
  missing_branches: 2
