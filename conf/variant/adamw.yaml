# @package _global_
# MendNet: AdamW instead of Muon.
optim:
  optimizer:
    _target_: torch.optim.AdamW
