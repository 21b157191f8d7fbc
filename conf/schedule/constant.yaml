# @package _global_
# The other options start from this one, so that no argument of the model's schedule is left.
optim:
  schedule: null
