# @package _global_
# VE-PCN's main tables: seen and unseen categories.
defaults:
  - _grid
  - override /model: vepcn
  - _self_

hydra:
  sweeper:
    params:
      variant: published,sparse_sfa,sparse_pcn,sparse_topnet,sparse_folding,sparse_fc

# Every row is scored at the benchmark's size.
tests:
  test: {points: 2048}
  novel: {points: 2048}

report:
  title: Comparison of methods
  decimals: 3
  rows:
    PCN: model=pcn variant=sparse_pcn
    PCN-FC: model=fc variant=sparse_fc
    FoldingNet: model=folding variant=sparse_folding
    TopNet: model=topnet variant=sparse_topnet
    DPC (SFA): model=sfa_rfa variant=sparse_sfa
    VE-PCN: model=vepcn variant=published
