queries: 96
scale: 2.0  # batches hold these shapes at half size
