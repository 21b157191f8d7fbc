batch_size: 48
