defaults:
  - _run
  - model: _checkpoint
  - optim: null
  - data: generated
  - hardware: auto
  - logger: csv
  - _self_
  - size: full
  - optional preset: ${size}/${model}
  - ablation: null  # a grid named robustness_*
  - override hydra/job_logging: none

ckpt: null
predictions: null  # instead of ckpt: a directory of point clouds that other code wrote
allow_missing: false  # skip the samples that have no file in predictions=
name: null  # the label in a report; evaluations with the same name are seeds of one row
split: test
points: null  # the number of output points; null: the network's default
target_points: null  # the number of target points; null: all
stage: null  # score this stage instead of the output, such as VE-PCN's edges
save_predictions: false
emd: false  # true or auction: exact to 1%; soft: PCN's approximation
dcd: false  # the density-aware Chamfer distance
normal_consistency: false
completions: null  # run a stochastic network this often on each scan: adds best of k, TMD and UHD
fpd: null  # a checkpoint of `pointmend features`, or {_target_: your.module}

data:
  test_seed: ${seed}

trainer:
  enable_checkpointing: false
