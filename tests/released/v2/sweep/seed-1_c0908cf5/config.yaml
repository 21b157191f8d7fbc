run_dir: sweep
seed: 1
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
  max_steps: 2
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
  input_points: 64
  point_widths:
  - 4
  code_widths:
  - 4
  - 4
  _target_: pointmend.networks.FC
  decoder_widths:
  - 4
  output_points: 32
loss:
  _target_: pointmend.losses.WeightedLoss
  weights:
    final: 1.0
  terms:
    final:
      _target_: pointmend.losses.Chamfer
      stage: final
      kind: l1
optim:
  lr: 0.004
  batch_size: 2
  epochs: 30
  steps: 2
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
    mirror_x: 0.0
    rotation: 0.0
    scale: 1.0
    jitter: 0.0
    dropout: 0.0
  _target_: pointmend.data.GeneratedDataModule
  train_shapes: 8
  val_shapes: 2
  test_shapes: 2
  views: 8
  complete_points: 256
  seed: 1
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
tests:
  test:
    split: test
    optional: true
