# @package _global_
# The ratio of known to missing branches. The published one is 2:2.
defaults:
  - _grid
  - _self_

hydra:
  sweeper:
    params:
      model: sfa_rfa,sfa_glfa
      variant: published,ratio_4_0,ratio_3_1,ratio_1_3,ratio_0_4

plot:
  x: model.missing_branches
  ticks: {"0": "4:0", "2": "3:1", "4": "2:2", "6": "1:3", "8": "0:4"}

report:
  title: Ratio of known to missing features in SFA
  quoted: false
  headings: {test: Known, novel: Novel, model.missing_branches: "Known : missing"}
  rows:
    SFA-RFA: model=sfa_rfa
    SFA-GLFA: model=sfa_glfa
    "4:0": variant=ratio_4_0
    "3:1": variant=ratio_3_1
    "2:2": variant=published
    "1:3": variant=ratio_1_3
    "0:4": variant=ratio_0_4
