# @package _global_
# The published recipe on PCN. It needs data.root=.
defaults:
  - _recipe
  - override /model: fc
  - override /recipe: fc
  - override /data: pcn
