# @package _global_
defaults: [_pointr, _self_]

model:
  queries: 128
  fold_widths: [32, 16]
  fold_side: 4
