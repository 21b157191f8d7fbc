# @package _global_
defaults:
  - _recipe
  - _sfa_paper
  - override /model: sfa_plain
  - override /recipe: sfa_plain
  - override /data: pcn
