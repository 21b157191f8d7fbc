# @package _global_
# Random subsets of the scans. Run it with `pointmend evaluate ckpt=...`.
defaults:
  - _robustness
  - _self_

hydra:
  sweeper:
    params:
      data.corruption.keep_fraction: 1.0,0.75,0.5,0.25,0.15,0.05

plot:
  x: data.corruption.keep_fraction

report:
  title: Robustness to sparsity
  headings: {data.corruption.keep_fraction: "Fraction of points kept"}
