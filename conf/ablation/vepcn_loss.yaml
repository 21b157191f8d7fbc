# @package _global_
# Each loss term removed in turn.
defaults:
  - _grid
  - override /model: vepcn
  - _self_

hydra:
  sweeper:
    params:
      variant: published,no_chamfer,no_sharp,no_occupancy,no_density,no_locality

report:
  title: Loss terms of VE-PCN
  decimals: 3
  quoted: false
  headings: {test: Seen, novel: Unseen}
  rows:
    Full loss: variant=published
    No Chamfer loss: variant=no_chamfer
    No sharp loss: variant=no_sharp
    No occupancy loss: variant=no_occupancy
    No density loss: variant=no_density
    No locality loss: variant=no_locality
