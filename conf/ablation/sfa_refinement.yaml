# @package _global_
# With and without selection and folding.
defaults:
  - _grid
  - _self_

hydra:
  sweeper:
    params:
      model: sfa_rfa,sfa_glfa
      variant: published,no_refinement

report:
  title: SFA's refinement component
  quoted: false
  headings: {test: Known, novel: Novel}
  rows:
    SFA-RFA: model=sfa_rfa
    SFA-GLFA: model=sfa_glfa
    without refinement: variant=no_refinement
    with refinement: variant=published
