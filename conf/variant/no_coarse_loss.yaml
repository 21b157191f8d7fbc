# @package _global_
# SFA without one loss term.
loss:
  weights:
    coarse: 0.0
