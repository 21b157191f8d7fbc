# @package _global_
# For whichever SFA model= names.
defaults:
  - _recipe
  - _sfa_paper
  - override /data: pcn
