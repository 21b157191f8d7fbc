# @package _global_
# The published recipe on Projected-ShapeNet-55. It needs data.root=.
defaults:
  - _recipe
  - override /model: adapointr
  - override /recipe: adapointr
  - override /data: projected_shapenet
  - _self_

data:
  all_views: false
  augment:
    mirror: 0.5
    mirror_x: 0.5
trainer:
  gradient_clip_val: 10.0
