# @package _global_
# The fraction of each shape that is occluded. The published 25% comes first.
defaults:
  - _grid
  - override /model: vepcn
  - _self_

hydra:
  sweeper:
    params:
      data.occlusion.ratio: 0.25,0.2,0.3,0.4,0.5

report:
  title: Effect of the occluded fraction on VE-PCN
  decimals: 3
  quoted: false
  headings: {test: Seen, novel: Unseen, data.occlusion.ratio: Occluded fraction}
  rows:
    20% occluded: data.occlusion.ratio=0.2
    25% occluded: data.occlusion.ratio=0.25
    30% occluded: data.occlusion.ratio=0.3
    40% occluded: data.occlusion.ratio=0.4
    50% occluded: data.occlusion.ratio=0.5
