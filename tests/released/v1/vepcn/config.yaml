run_dir: vepcn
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
  _target_: pointmend.networks.VEPCN
  input_points: 64
  output_points: 128
  grid_size: 8
  grid: multiscale
  grid_widths:
  - - 3
    - 4
  - - 4
    - 4
  - - 4
    - 4
  grid_reach: 0.87
  edges: generated
  edge_widths:
  - 2
  - 2
  - 2
  edge_blocks: 1
  edge_dilation: 2
  binary_edges: false
  edge_feature_widths:
  - 2
  - 4
  detector_k: 100
  detector_ratio: 5.0
  edge_pcn:
    point_widths:
    - 32
    - 64
    code_widths:
    - 128
    - 256
    decoder_widths:
    - 256
    - 256
    fold_widths:
    - 64
    - 32
  encoder_widths:
  - - 2
  - - 4
  - - 4
  paper_encoder: false
  code_width: 8
  refinement_widths:
  - 4
  - 4
  - 4
  head_widths:
  - 4
  fold_widths:
  - 8
  sampling: seeded
loss:
  _target_: pointmend.losses.WeightedLoss
  weights:
    chamfer: 10000.0
    sharp: 100.0
    occupancy: 100.0
    density: 100000000.0
    locality: 0.3
    edge_chamfer: 10000.0
    edge_occupancy: 100.0
    edge_density: 100000000.0
    edge_locality: 0.3
  terms:
    chamfer:
      _target_: pointmend.losses.Chamfer
      stage: final
      kind: l1
    sharp:
      _target_: pointmend.losses.Sharp
      stage: final
      form: released
    occupancy:
      _target_: pointmend.losses.Occupancy
      stage: final
      balanced: true
    density:
      _target_: pointmend.losses.Density
      stage: final
    locality:
      _target_: pointmend.losses.Locality
      stage: final
    edge_chamfer:
      _target_: pointmend.losses.Chamfer
      stage: edges
      kind: l1
    edge_occupancy:
      _target_: pointmend.losses.Occupancy
      stage: edges
      balanced: true
    edge_density:
      _target_: pointmend.losses.Density
      stage: edges
    edge_locality:
      _target_: pointmend.losses.Locality
      stage: edges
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
  _target_: pointmend.data.GeneratedDataModule
  train_shapes: 8
  val_shapes: 4
  test_shapes: 4
  views: 8
  complete_points: 256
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
