# @package _global_
# Gaussian noise on the scans. Run it with `pointmend evaluate ckpt=...`.
defaults:
  - _robustness
  - _self_

hydra:
  sweeper:
    params:
      data.corruption.noise: 0.0,0.005,0.01,0.015,0.02,0.03

plot:
  x: data.corruption.noise

report:
  title: Robustness to noise
  headings: {data.corruption.noise: "Noise (standard deviation)"}
