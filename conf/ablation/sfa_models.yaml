# @package _global_
# SFA's main tables: known and novel categories.
defaults:
  - _grid
  - _self_

hydra:
  sweeper:
    params:
      model: sfa_rfa,sfa_glfa,pcn,topnet,folding,fc,retrieval

report:
  title: Comparison of methods
  headings: {test: Known, novel: Novel}
  rows:
    Retrieval: model=retrieval
    FC: model=fc
    FoldingNet: model=folding
    PCN: model=pcn
    TopNet: model=topnet
    SFA-RFA: model=sfa_rfa
    SFA-GLFA: model=sfa_glfa
