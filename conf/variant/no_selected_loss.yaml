# @package _global_
# SFA without one loss term.
loss:
  weights:
    selected: 0.0
