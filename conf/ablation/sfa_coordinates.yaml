# @package _global_
# With and without the T-Net.
defaults:
  - _grid
  - _self_

hydra:
  sweeper:
    params:
      model: sfa_rfa,sfa_glfa
      variant: published,original_coordinates

report:
  title: Coordinates of SFA's missing part
  quoted: false
  headings: {test: Known, novel: Novel}
  rows:
    SFA-RFA: model=sfa_rfa
    SFA-GLFA: model=sfa_glfa
    input coordinates: variant=original_coordinates
    T-Net: variant=published
