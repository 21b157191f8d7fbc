# @package _global_
model:
  width: 96
  rounds: [2, 1]
  patch_width: 48

data:
  target_points: 8192

optim:
  steps: 1024
