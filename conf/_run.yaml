# The keys that train, evaluate and features share.
run_dir: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
seed: 0

# Arguments of Lightning's Trainer. An override with a leading + adds any other.
trainer:
  _target_: pytorch_lightning.Trainer
  accelerator: ${hardware.accelerator}
  devices: ${hardware.devices}
  num_nodes: ${hardware.num_nodes}
  strategy: ${hardware.strategy}
  precision: ${hardware.precision}
  deterministic: null
  enable_progress_bar: true
  enable_model_summary: false
  limit_test_batches: null

hydra:
  run:
    dir: ${run_dir}
  sweep:
    dir: ${run_dir}
    subdir: ${pointmend.job_directory_name:${hydra.sweep.dir},${hydra.overrides.task}}
  output_subdir: null
