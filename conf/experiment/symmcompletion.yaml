# @package _global_
# The published recipe on PCN. It needs data.root=.
defaults:
  - _recipe
  - override /model: symmcompletion
  - override /recipe: symmcompletion
  - override /data: pcn
  - _self_

data:
  all_views: false
  augment:
    mirror: 0.5
    mirror_x: 0.5
