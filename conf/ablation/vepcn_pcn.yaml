# @package _global_
# The table of VE-PCN's supplement: the PCN benchmark, where every network outputs 16,384 points.
defaults:
  - _grid
  - _self_

hydra:
  sweeper:
    params:
      model: vepcn,sfa_rfa,pcn,topnet,folding,fc

report:
  title: Comparison of methods
  rows:
    PCN: model=pcn
    PCN-FC: model=fc
    FoldingNet: model=folding
    TopNet: model=topnet
    DPC (SFA): model=sfa_rfa
    VE-PCN: model=vepcn
