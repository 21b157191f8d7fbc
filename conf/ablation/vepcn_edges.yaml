# @package _global_
# The source of the edge points.
defaults:
  - _grid
  - override /model: vepcn
  - _self_

hydra:
  sweeper:
    params:
      variant: published,pcn_edges,detected_edges,no_edges

# The predicted edges against the target's. Rows that predict none skip this test.
tests:
  edges: {stage: edges}

report:
  title: Source of VE-PCN's edges
  decimals: 3
  quoted: false
  headings: {test: Seen, novel: Unseen}
  rows:
    Generated edges: variant=published
    Edges from PCN: variant=pcn_edges
    Partial edges: variant=detected_edges
    No edges: variant=no_edges
