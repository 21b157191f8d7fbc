# @package _global_
# Rotations about the up axis. Run it with `pointmend evaluate ckpt=...`.
defaults:
  - _robustness
  - _self_

hydra:
  sweeper:
    params:
      data.corruption.rotation: 0.0,15.0,30.0,45.0,90.0,180.0

plot:
  x: data.corruption.rotation

report:
  title: Robustness to rotation
  headings: {data.corruption.rotation: "Maximum rotation (degrees)"}
