# @package _global_
defaults:
  - _recipe
  - _sfa_paper
  - override /model: sfa_glfa
  - override /recipe: sfa_glfa
  - override /data: pcn
