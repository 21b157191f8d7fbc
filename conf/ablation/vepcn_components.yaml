# @package _global_
# Edges and the grid transform.
defaults:
  - _grid
  - override /model: vepcn
  - _self_

hydra:
  sweeper:
    params:
      variant: published,detected_edges,no_edges,gridding,binary_voxels

report:
  title: Components of VE-PCN
  decimals: 3
  quoted: false
  headings: {test: Seen, novel: Unseen}
  rows:
    Multi-scale grids + generated edges: variant=published
    Multi-scale grids + partial edges: variant=detected_edges
    Multi-scale grids: variant=no_edges
    Differentiable gridding: variant=gridding
    Binary voxels: variant=binary_voxels
