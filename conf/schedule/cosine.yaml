# @package _global_
# A cosine decay to eta_min.
defaults: [constant, _self_]

optim:
  schedule:
    _target_: torch.optim.lr_scheduler.CosineAnnealingLR
    interval: step
    T_max: null  # null: the length of the run
    eta_min: 0.0
