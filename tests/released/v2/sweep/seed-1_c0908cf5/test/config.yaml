run_dir: /nonexistent/v2/sweep/seed-1_c0908cf5/test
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
  enable_checkpointing: false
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
ckpt: /nonexistent/v2/sweep/seed-1_c0908cf5/checkpoints/best.ckpt
predictions: null
name: null
split: test
points: null
target_points: null
stage: null
save_predictions: false
emd: false
dcd: false
normal_consistency: false
fpd: null
size: {}
