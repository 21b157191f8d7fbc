# @package _global_
# VE-PCN without one loss term, for shape and edges alike.
loss:
  weights:
    chamfer: 0.0
