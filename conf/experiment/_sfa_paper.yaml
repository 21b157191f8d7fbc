# @package _global_
# SFA as its paper states it, where that differs from the released code. See docs/sfa.md.
model:
  radii: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
  glfa_side_level: false
  tnet_offset: true
  score_relu: false
  fold_global: false

loss:
  # The paper adds the two directions of each Chamfer distance, where the code averages them.
  weights:
    coarse: 1.0
    selected: 2.0
    final: 2.0
  ramps:
    final: null
