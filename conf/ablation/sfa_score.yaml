# @package _global_
# The frozen attention score against a learned one. Not in the paper.
defaults:
  - _grid
  - override /model: sfa_rfa
  - _self_

hydra:
  sweeper:
    params:
      variant: published,learned_score

report:
  title: SFA's attention score
  quoted: false
  headings: {test: Known, novel: Novel}
  rows:
    Frozen score: variant=published
    Learned score: variant=learned_score
