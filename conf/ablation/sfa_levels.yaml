# @package _global_
# The number of feature levels. The published 5 comes first, as the baseline.
defaults:
  - _grid
  - _self_

hydra:
  sweeper:
    params:
      model: sfa_rfa,sfa_glfa
      model.levels: 5,1,2,3,4,6

report:
  title: Number of feature levels in SFA
  quoted: false
  headings: {test: Known, novel: Novel, model.levels: Number of levels}
  rows:
    SFA-RFA: model=sfa_rfa
    SFA-GLFA: model=sfa_glfa
    1 level: model.levels=1
    2 levels: model.levels=2
    3 levels: model.levels=3
    4 levels: model.levels=4
    5 levels: model.levels=5
    6 levels: model.levels=6
