# @package _global_
# The published recipe on PCN. It needs data.root=.
defaults:
  - _recipe
  - override /model: sfa_rfa
  - override /recipe: sfa_rfa
  - override /data: pcn
