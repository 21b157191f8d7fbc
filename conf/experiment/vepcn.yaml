# @package _global_
# The published recipe on PCN. It needs data.root=.
defaults:
  - _recipe
  - override /model: vepcn
  - override /recipe: vepcn
  - override /data: pcn
  - _self_

seed: 42
