# @package _global_
# The published recipe on PCN. It needs data.root=.
defaults:
  - _recipe
  - override /model: sfa_plain
  - override /recipe: sfa_plain
  - override /data: pcn
