# @package _global_
# The published recipe on PCN. It needs data.root=.
defaults:
  - _recipe
  - override /model: pcn
  - override /recipe: pcn
  - override /data: pcn
