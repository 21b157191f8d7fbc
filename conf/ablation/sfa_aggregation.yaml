# @package _global_
# Separated features against shared ones.
defaults:
  - _grid
  - _self_

hydra:
  sweeper:
    params:
      model: sfa_rfa,sfa_glfa,sfa_plain

report:
  title: Feature aggregation in SFA
  quoted: false
  headings: {test: Known, novel: Novel}
  rows:
    Without SFA: model=sfa_plain
    SFA-RFA: model=sfa_rfa
    SFA-GLFA: model=sfa_glfa
