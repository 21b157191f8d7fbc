# @package _global_
model:
  input_points: 1024
  output_points: 2048
  grid_size: 16
  grid_widths: [[7, 8], [8, 16], [8, 16], [16, 32]]
  edge_widths: [8, 16, 32]
  edge_blocks: 2
  edge_feature_widths: [8, 16]
  edge_pcn:
    point_widths: [32, 64]
    code_widths: [128, 256]
    decoder_widths: [256, 256]
    fold_widths: [64, 32]
  encoder_widths: [[8], [16], [32], [64]]
  code_width: 128
  refinement_widths: [32, 32, 16, 16]
  head_widths: [8]
  fold_widths: [32, 16]

loss:
  # On this coarser grid the density error is about 30 times as large.
  weights:
    chamfer: 1.0e+4
    sharp: 100.0
    occupancy: 100.0
    density: 1.0e+8
    locality: 0.3

optim:
  batch_size: 4
  steps: 3072
