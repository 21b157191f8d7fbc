# @package _global_
# The published recipe on ShapeNet-55. It needs data.root=.
defaults:
  - _recipe
  - override /model: pointr
  - override /recipe: pointr
  - override /data: shapenet55
  - _self_
