defaults:
  - _run
  - model: sfa_rfa
  - optional loss: ${model}
  - _fallback
  # Selects the default optim file. An experiment pins it, so that model= keeps its optimizer.
  - optional recipe: ${model}
  - optional optim: ${recipe}
  - data: generated
  - hardware: auto
  - logger: csv
  - callbacks: null
  - _self_
  - size: full
  - optional preset: ${size}/${model}
  - schedule: null
  - experiment: null
  - ablation: null
  - variant: null
  - search: null
  - override hydra/job_logging: none

name: null  # the label in a report; it can be changed later, by repeating the command
init: null  # start from the weights and network arguments of this model file, or of `default`
monitor: val/cd_l1  # the logged metric that selects best.ckpt
monitor_mode: null  # min or max; null: the direction in which that score improves
checkpoint_steps: 1000  # last.ckpt is also saved after each validation
compile: false  # torch.compile for the training step; on a CPU it needs a C++ compiler
cuda_graph: false  # replays each training step as one CUDA graph; needs one GPU
# Evaluations of the best checkpoint, each in a subdirectory: {name: {keys of evaluate}}.
tests: {}

data:
  batch_size: ${optim.batch_size}
  seed: ${seed}

trainer:
  max_epochs: ${optim.epochs}
  max_steps: ${optim.steps}
  max_time: null
  min_epochs: null
  min_steps: null
  limit_train_batches: null
  limit_val_batches: null
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: 10
  accumulate_grad_batches: 1
  gradient_clip_val: null
  sync_batchnorm: false
  detect_anomaly: false
  fast_dev_run: false
  profiler: null
