defaults:
  - _run
  - data: generated
  - hardware: auto
  - logger: csv
  - _self_
  - override hydra/job_logging: none

lr: 1.0e-3

data:
  batch_size: 32
  target_points: 1024
  all_views: false
  seed: ${seed}

trainer:
  max_epochs: 10
  max_steps: -1
  limit_train_batches: null
  limit_val_batches: 0
  enable_checkpointing: false
