# @package _global_
# A linear warmup, and a cosine decay to 0 over the whole run.
defaults: [constant, _self_]

optim:
  schedule:
    _target_: pointmend.training.schedules.WarmupCosine
    warmup: 0.03  # a fraction of the run
