# @package _global_
# One Slurm job for each job of the sweep, through submitit, which the extra "slurm" installs.
defaults:
  - override /hydra/launcher: submitit_slurm
  - _self_

hardware:
  accelerator: gpu
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: auto
  matmul_precision: high
  cudnn_benchmark: true

hydra:
  mode: MULTIRUN
  launcher:
    nodes: ${hardware.num_nodes}
    gpus_per_node: ${hardware.devices}
    tasks_per_node: ${hardware.devices}
    cpus_per_task: 8
    timeout_min: 1440
    # A job that is preempted or times out is requeued, and resumes from last.ckpt.
    max_num_timeout: 30
    signal_delay_s: 120
