# @package _global_
defaults: [_encoder, _self_]

model:
  decoder_widths: [256, 256]
  output_points: 2048

optim:
  steps: 6144
