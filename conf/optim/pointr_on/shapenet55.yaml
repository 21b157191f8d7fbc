batch_size: 96
epochs: 201
schedule:
  factor: 0.76
