# @package _global_
# The published recipe on PCN. It needs data.root=.
defaults:
  - _recipe
  - override /model: sfa_glfa
  - override /recipe: sfa_glfa
  - override /data: pcn
