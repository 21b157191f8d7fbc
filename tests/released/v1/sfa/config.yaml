run_dir: sfa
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
  max_epochs: 30
  max_steps: 8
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
model:
  _target_: pointmend.networks.SFA
  input_points: 64
  levels: 2
  level_widths:
  - - 8
    - 8
  - - 8
    - 8
  radii:
  - 0.07
  - 0.15
  - 0.25
  - 0.4
  - 0.6
  - 0.8
  strides:
  - 1
  - 4
  - 8
  - 16
  - 32
  - 64
  neighbours: 8
  global_widths:
  - 8
  - 16
  glfa_levels: null
  glfa_side_level: true
  known_branches: 4
  missing_branches: 4
  missing_coordinates: tnet
  tnet_point_widths:
  - 8
  tnet_pooled_widths:
  - 8
  tnet_offset: false
  expansion_widths:
  - 8
  - 8
  point_width: 8
  refine: true
  score: frozen
  score_widths:
  - 16
  - 8
  score_relu: true
  fold_side: 2
  fold_widths:
  - 8
  fold_global: true
  aggregation: rfa
loss:
  _target_: pointmend.losses.WeightedLoss
  weights:
    final: 1.0
    coarse: 0.5
    selected: 1.0
    repulsion: 0.2
  terms:
    final:
      _target_: pointmend.losses.Chamfer
      stage: final
      kind: l1
    coarse:
      _target_: pointmend.losses.Chamfer
      stage: coarse
      kind: l1
    selected:
      _target_: pointmend.losses.Chamfer
      stage: selected
      kind: l1
    repulsion:
      _target_: pointmend.losses.Repulsion
      stage: selected
      radius: 0.07
      bandwidth: 0.03
      summed: false
  ramps:
    final:
      _target_: pointmend.losses.Ramp
      steps:
      - 100
      - 200
      - 500
      factors:
      - 0.01
      - 0.1
      - 0.5
      - 1.0
optim:
  lr: 0.004
  batch_size: 2
  epochs: 30
  steps: 8
  optimizer:
    _target_: torch.optim.AdamW
    _partial_: true
    lr: 0.004
    weight_decay: 0.0
    fused: true
  schedule:
    _target_: pointmend.training.schedules.WarmupCosine
    warmup: 0.03
data:
  batch_size: 2
  input_points: null
  target_points: 128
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
    mirror: 0.0
    rotation: 0.0
    scale: 1.0
    jitter: 0.0
    dropout: 0.0
  _target_: pointmend.data.FolderDataModule
  root: prepared
  complete_points: 16384
  views: 8
  up: 'y'
  seed: 0
hardware:
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: auto
logger:
  _target_: pytorch_lightning.loggers.CSVLogger
  name: logs
checkpoint_steps: 1000
compile: false
tests: {}
preset: {}
