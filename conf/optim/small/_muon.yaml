# These deep networks converge slowly at first. Muon compensates for that in a short run.
optimizer:
  _target_: pointmend.training.optimizers.Muon
  fused: false
