# The released network. pointmend.networks.VEPCN documents each argument.
defaults:
  - _self_
  - optional vepcn_on@_here_: ${data}

_target_: pointmend.networks.VEPCN
input_points: 2048
output_points: 2048
grid_size: 32
grid: multiscale
grid_widths: [[16, 32], [32, 64], [32, 64], [64, 128], [64, 128]]
grid_reach: 0.87
edges: generated
edge_widths: [32, 64, 128]
edge_blocks: 3
edge_dilation: 2
binary_edges: false
edge_feature_widths: [32, 62, 62]
detector_k: ${data.edges.k}
detector_ratio: ${data.edges.ratio}
edge_pcn: null
encoder_widths: [[64, 64, 64], [128, 128], [256, 256], [512, 512], [512]]
paper_encoder: false
code_width: 1024
refinement_widths: [128, 128, 64, 32, 62]
head_widths: [16, 8, 4]
fold_widths: [64, 64, 32, 32, 16, 16, 8]
sampling: seeded
sample_input: false
