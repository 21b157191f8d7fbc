# @package _global_
# The car-only model on KITTI, with and without edges, and the baselines.
defaults:
  - _grid
  - override /model: vepcn
  - _self_

hydra:
  sweeper:
    params:
      variant: published,no_edges,sparse_sfa,sparse_pcn,sparse_topnet,sparse_fc

data:
  categories: [car]

kitti_root: ???
reference_root: null
tests:
  test: {points: 2048}
  novel: null
  kitti:
    dataset: kitti
    points: 2048
    data: {root: "${kitti_root}", reference_root: "${reference_root}"}

report:
  title: Models trained on cars
  headings: {test: Seen}
  rows:
    PCN: model=pcn variant=sparse_pcn
    PCN-FC: model=fc variant=sparse_fc
    TopNet: model=topnet variant=sparse_topnet
    DPC (SFA): model=sfa_rfa variant=sparse_sfa
    VE-PCN without edges: model=vepcn variant=no_edges
    VE-PCN: model=vepcn variant=published
