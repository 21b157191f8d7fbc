# @package _global_
# VE-PCN without one loss term.
loss:
  weights:
    sharp: 0.0
