# @package _global_
# A recipe's batch size is global: the number of samples in a step, on any number of devices.
data:
  global_batch_size: ${optim.batch_size}
