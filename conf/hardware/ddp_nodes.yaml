defaults: [ddp_amp, _self_]

# Start one process for each GPU with torchrun or srun.
num_nodes: 2
