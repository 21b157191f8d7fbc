# @package _global_
# Multiplies the learning rate by factor when the validation metric stops improving.
defaults: [constant, _self_]

optim:
  schedule:
    _target_: torch.optim.lr_scheduler.ReduceLROnPlateau
    factor: 0.5
    patience: 3  # validations without an improvement that are tolerated
    threshold: 1.0e-4
    min_lr: 0.0
