# @package _global_
# Rises to optim.lr in the first pct_start of the run, and then falls to almost 0.
defaults: [constant, _self_]

optim:
  schedule:
    _target_: torch.optim.lr_scheduler.OneCycleLR
    max_lr: ${optim.lr}
    total_steps: null  # null: the length of the run
    pct_start: 0.3
    cycle_momentum: false  # true changes Adam's betas in every step, which a CUDA graph cannot follow
