# @package _global_
defaults:
  - _recipe
  - _sfa_paper
  - override /model: sfa_rfa
  - override /recipe: sfa_rfa
  - override /data: pcn
