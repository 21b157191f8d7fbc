run_dir: adapointr
seed: 0
trainer:
  _target_: pytorch_lightning.Trainer
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: auto
  deterministic: null
  enable_progress_bar: false
  enable_model_summary: false
  limit_test_batches: null
  max_epochs: 4
  max_steps: -1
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
  gradient_clip_val: 10.0
  sync_batchnorm: false
  detect_anomaly: false
  fast_dev_run: false
  profiler: null
model:
  _target_: pointmend.networks.AdaPoinTr
  input_points: 64
  sampled: 32
  centres: 16
  queries: 16
  edge_widths:
  - 4
  - 4
  - 4
  - 4
  - 4
  width: 12
  heads: 2
  depths:
  - 1
  - 1
  code_width: 8
  patch_points: 4
  denoising_queries: 4
  scale: 1.0
loss:
  _target_: pointmend.losses.WeightedLoss
  weights:
    final: 1.0
    coarse: 1.0
    denoising: 0.5
  terms:
    final:
      _target_: pointmend.losses.Chamfer
      stage: final
      kind: l1
    coarse:
      _target_: pointmend.losses.Chamfer
      stage: coarse
      kind: l1
optim:
  lr: 0.0001
  batch_size: 16
  epochs: 4
  steps: -1
  optimizer:
    _target_: pointmend.training.optimizers.MatrixDecayAdamW
    _partial_: true
    lr: 0.0001
    weight_decay: 0.0005
    fused: true
  schedule:
    _target_: pointmend.training.schedules.EpochDecay
    every: 21
    factor: 0.9
    floor: 0.02
    momentum: 0.9
data:
  batch_size: 16
  input_points: null
  target_points: null
  all_views: false
  categories: null
  num_workers: null
  occlusion:
    _target_: pointmend.geometry.occlusion.Occlusion
    ratio: null
    radius: null
  edges:
    _target_: pointmend.geometry.EdgeLabeller
    k: 100
    ratio: 1.8
    points: 2048
  augment:
    _target_: pointmend.data.Augmentation
    mirror: 0.5
    mirror_x: 0.5
    rotation: 0.0
    scale: 1.0
    jitter: 0.0
    dropout: 0.0
  _target_: pointmend.data.PCNDataModule
  root: pcn
  index: null
  seed: 0
hardware:
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: auto
  cpu_bfloat16: true
logger:
  _target_: pytorch_lightning.loggers.CSVLogger
  name: logs
init: null
checkpoint_steps: 1000
compile: false
tests: {}
size: {}
