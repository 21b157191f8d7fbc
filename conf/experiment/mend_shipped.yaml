# @package _global_
# The first training stage of the shipped weights: generated shapes only, each seen once.
defaults:
  - _recipe
  - override /model: mend
  - override /recipe: mend
  - override /data: varied
  - _self_

checkpoint_steps: 250
data:
  train_shapes: 208000
  target_points: 8192
optim:
  steps: 13000
trainer:
  val_check_interval: 1000
