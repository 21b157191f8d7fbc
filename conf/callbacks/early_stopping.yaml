early_stopping:
  _target_: pointmend.training.EarlyStopping
  monitor: ${monitor}
  mode: ${monitor_mode}
  patience: 10  # validations without an improvement
  min_delta: 0.0  # unscaled: 1.0e-5 is 0.01 in a table of CD-L1 x1000
