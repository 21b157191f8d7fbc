# The released network. pointmend.networks.PoinTr documents each argument.
defaults:
  - _self_
  - optional pointr_on@_here_: ${data}

_target_: pointmend.networks.PoinTr
input_points: 2048
sampled: 512
centres: 128
queries: 224
edge_widths: [8, 32, 64, 64, 128]
width: 384
heads: 6
depths: [6, 8]
code_width: 1024
fold_widths: [256, 128]
fold_side: 8
scale: 1.0
