hydra:
  run:
    dir: ${run_dir}
  sweep:
    dir: ${run_dir}
    subdir: ${pointmend.job_folder:${hydra.sweep.dir},${hydra.overrides.task}}
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  help:
    app_name: ${hydra.job.name}
    header: '${hydra.help.app_name} is powered by Hydra.

      '
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: '${hydra.help.header}

      == Configuration groups ==

      Compose your configuration from those groups (group=option)


      $APP_CONFIG_GROUPS


      == Config ==

      Override anything in the config (foo.bar=value)


      $CONFIG


      ${hydra.help.footer}

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    formatters:
      simple:
        format: '[%(asctime)s][HYDRA] %(message)s'
    handlers:
      console:
        class: logging.StreamHandler
        formatter: simple
        stream: ext://sys.stdout
    root:
      level: INFO
      handlers:
      - console
    loggers:
      logging_example:
        level: DEBUG
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks: {}
  output_subdir: null
  overrides:
    hydra:
    - hydra.mode=MULTIRUN
    task:
    - seed=0,1
    - model=fc
    - size=small
    - optim.batch_size=2
    - data.target_points=128
    - model.input_points=64
    - data.train_shapes=8
    - data.val_shapes=2
    - data.test_shapes=2
    - data.complete_points=256
    - hardware=cpu
    - trainer.enable_progress_bar=false
    - optim.steps=2
    - model.point_widths=[4]
    - model.code_widths=[4,4]
    - model.decoder_widths=[4]
    - model.output_points=32
    - run_dir='sweep'
  job:
    name: launch
    chdir: null
    override_dirname: data.complete_points=256,data.target_points=128,data.test_shapes=2,data.train_shapes=8,data.val_shapes=2,hardware=cpu,model.code_widths=[4,4],model.decoder_widths=[4],model.input_points=64,model.output_points=32,model.point_widths=[4],model=fc,optim.batch_size=2,optim.steps=2,run_dir='sweep',seed=0,1,size=small,trainer.enable_progress_bar=false
    id: ???
    num: ???
    config_name: train
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: /nonexistent/v2
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: pointmend.conf
      schema: pkg
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      search: null
      variant: null
      ablation: null
      experiment: null
      size: small
      logger: csv
      hardware: cpu
      data: generated
      optim: quick
      model: fc
      preset: small/fc
      loss: fc
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: default
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
run_dir: sweep
seed: 0
trainer:
  _target_: pytorch_lightning.Trainer
  accelerator: ${hardware.accelerator}
  devices: ${hardware.devices}
  num_nodes: ${hardware.num_nodes}
  strategy: ${hardware.strategy}
  precision: ${hardware.precision}
  deterministic: null
  enable_progress_bar: false
  enable_model_summary: false
  limit_test_batches: null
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
    lr: ${optim.lr}
    weight_decay: 0.0
    fused: true
  schedule:
    _target_: pointmend.training.schedules.WarmupCosine
    warmup: 0.03
data:
  batch_size: ${optim.batch_size}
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
  seed: ${seed}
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
