# @package _global_
# Multiplies the learning rate by gamma after every step_size epochs.
defaults: [constant, _self_]

optim:
  schedule:
    _target_: torch.optim.lr_scheduler.StepLR
    interval: epoch
    step_size: 20
    gamma: 0.7
