# @package _global_
# SFA without one loss term.
loss:
  weights:
    repulsion: 0.0
