# @package _global_
# Each loss term removed in turn.
defaults:
  - _grid
  - override /model: sfa_rfa
  - _self_

hydra:
  sweeper:
    params:
      variant: published,no_repulsion,no_coarse_loss,no_selected_loss

report:
  title: Loss terms of SFA
  quoted: false
  headings: {test: Known, novel: Novel}
  rows:
    No repulsion: variant=no_repulsion
    No coarse loss: variant=no_coarse_loss
    No loss on selected points: variant=no_selected_loss
    Full loss: variant=published
