# @package _global_
# The published recipe on PCN, with EMD on the coarse stage. It needs data.root=.
defaults:
  - _recipe
  - override /model: pcn
  - override /recipe: pcn
  - override /loss: pcn_emd
  - override /data: pcn
