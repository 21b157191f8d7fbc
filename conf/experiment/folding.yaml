# @package _global_
# The published recipe on PCN. It needs data.root=.
defaults:
  - _recipe
  - override /model: folding
  - override /recipe: folding
  - override /data: pcn
