# @package _global_
# VE-PCN without one loss term, for shape and edges alike.
loss:
  weights:
    locality: 0.0
