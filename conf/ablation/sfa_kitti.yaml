# @package _global_
# SFA's KITTI table.
defaults:
  - _grid
  - _self_

hydra:
  sweeper:
    params:
      model: sfa_rfa,pcn,topnet,folding,fc

kitti_root: ???
reference_root: null
tests:
  kitti:
    dataset: kitti
    data: {root: "${kitti_root}", reference_root: "${reference_root}"}

report:
  title: Comparison of methods
  headings: {test: Known, novel: Novel}
  rows:
    FC: model=fc
    FoldingNet: model=folding
    TopNet: model=topnet
    PCN: model=pcn
    SFA-RFA: model=sfa_rfa
