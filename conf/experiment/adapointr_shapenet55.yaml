# @package _global_
# The published recipe on ShapeNet-55. It needs data.root=.
defaults:
  - _recipe
  - override /model: adapointr
  - override /recipe: adapointr
  - override /data: shapenet55
  - _self_

trainer:
  gradient_clip_val: 10.0
