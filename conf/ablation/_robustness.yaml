# @package _global_
# A grid for `pointmend evaluate`, which scores each given checkpoint at every level.
hydra:
  mode: MULTIRUN
