lr: 2.0e-3
batch_size: 48
