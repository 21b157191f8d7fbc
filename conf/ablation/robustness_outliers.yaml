# @package _global_
# Uniform outliers in the scans. Run it with `pointmend evaluate ckpt=...`.
defaults:
  - _robustness
  - _self_

hydra:
  sweeper:
    params:
      data.corruption.outlier_fraction: 0.0,0.01,0.02,0.03,0.05,0.1

plot:
  x: data.corruption.outlier_fraction

report:
  title: Robustness to outliers
  headings: {data.corruption.outlier_fraction: "Fraction of outliers"}
