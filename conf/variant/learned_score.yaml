# @package _global_
# SFA: the attention score is learned.
model:
  score: learned
