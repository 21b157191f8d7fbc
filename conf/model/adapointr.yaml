# The released network. pointmend.networks.AdaPoinTr documents each argument.
defaults:
  - _self_
  - optional adapointr_on@_here_: ${data}

_target_: pointmend.networks.AdaPoinTr
input_points: 2048
sampled: 512
centres: 256
queries: 512
edge_widths: [8, 32, 64, 64, 128]
width: 384
heads: 6
depths: [6, 8]
code_width: 1024
patch_points: 32
denoising_queries: 64
scale: 1.0
