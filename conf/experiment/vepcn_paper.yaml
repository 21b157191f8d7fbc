# @package _global_
# VE-PCN as its paper states it, where that differs from the released code. See docs/vepcn.md.
defaults:
  - _recipe
  - override /model: vepcn
  - override /recipe: vepcn
  - override /loss: vepcn_paper
  - override /data: pcn
  - _self_

seed: 42
model:
  grid_reach: null
  edge_dilation: 1
  binary_edges: true
  paper_encoder: true
