# @package _global_
# SFA, which VE-PCN's tables call DPC. It outputs eight points for each input point, so a
# grid that scores 2,048 points subsamples them.
defaults:
  - override /model: sfa_rfa
  - _self_
