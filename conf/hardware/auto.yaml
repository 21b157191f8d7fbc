# One CUDA GPU if available, and otherwise the CPU.
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
# bfloat16 where the device has instructions for it; else scaled float16 on a GPU, float32 on a CPU.
precision: auto
cpu_bfloat16: true  # allows auto to select bfloat16 on a CPU; false in presets that gain no speed
matmul_precision: high  # high allows TF32 in training on a GPU, and highest does not
cudnn_benchmark: true  # times cuDNN's algorithms in training, and uses the fastest
