# @package _global_
defaults: [_pointr, _self_]

model:
  queries: 128
  patch_points: 24
  denoising_queries: 16
