# @package _global_
# These deep networks converge slowly at first. Larger coordinates compensate in a short run.
model:
  scale: 4.0

optim:
  steps: 1024

hardware:
  cpu_bfloat16: false
