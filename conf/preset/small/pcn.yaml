# @package _global_
defaults: [_encoder, _ramp, _self_]

model:
  decoder_widths: [256, 256]
  coarse_points: 512
  fold_widths: [64, 32]
  fold_side: 2

optim:
  steps: 6144
