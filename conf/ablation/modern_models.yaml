# @package _global_
# Five recent networks, each with its published recipe. Those are on PCN, so add data.root=.
defaults:
  - _grid
  - _self_

hydra:
  sweeper:
    params:
      experiment: adapointr,pointr,snowflakenet,seedformer,symmcompletion

report:
  title: Comparison of methods
  rows:
    PoinTr: experiment=pointr model=pointr
    SnowflakeNet: experiment=snowflakenet model=snowflakenet
    SeedFormer: experiment=seedformer model=seedformer
    AdaPoinTr: experiment=adapointr model=adapointr
    SymmCompletion: experiment=symmcompletion model=symmcompletion
