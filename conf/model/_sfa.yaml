# The released network. pointmend.networks.SFA documents each argument.
_target_: pointmend.networks.SFA
input_points: 2048
levels: 5
level_widths:
  - [32, 32, 64]
  - [64, 64, 128]
  - [128, 128, 256]
  - [256, 256, 512]
  - [512, 512, 1024]
  - [512, 512, 1024]
radii: [0.05, 0.1, 0.2, 0.3, 0.4, 0.6]
strides: [1, 2, 4, 8, 16, 32]
neighbours: 32
global_widths: [512, 512, 1024]
glfa_levels: null
glfa_side_level: true
known_branches: 4
missing_branches: 4
missing_coordinates: tnet
tnet_point_widths: [64, 128, 1024]
tnet_pooled_widths: [512, 256]
tnet_offset: false
expansion_widths: [256, 128]
point_width: 64
refine: true
score: frozen
score_widths: [16, 8]
score_relu: true
fold_side: 2
fold_widths: [512, 512]
fold_global: true
