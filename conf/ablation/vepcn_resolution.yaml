# @package _global_
# Each checkpoint at four output sizes, against targets of the same size.
defaults:
  - _grid
  - _self_

hydra:
  sweeper:
    params:
      model: vepcn,sfa_rfa,pcn,topnet,fc

tests:
  test: {points: 2048, target_points: 2048, data: {complete_points: 2048}}
  novel: null
  points_4096: {points: 4096, target_points: 4096, data: {complete_points: 16384}}
  points_8192: {points: 8192, target_points: 8192, data: {complete_points: 16384}}
  points_16384: {points: 16384, target_points: 16384, data: {complete_points: 16384}}

report:
  title: Comparison at several resolutions
  decimals: 3
  headings: {points: Number of points}
  rows:
    PCN: model=pcn
    PCN-FC: model=fc
    TopNet: model=topnet
    DPC (SFA): model=sfa_rfa
    VE-PCN: model=vepcn
