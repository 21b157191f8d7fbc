# @package _global_
# The published recipe on PCN. It needs data.root=.
defaults:
  - _recipe
  - override /model: topnet
  - override /recipe: topnet
  - override /data: pcn
