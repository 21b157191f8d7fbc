defaults: [_muon, _self_]

optimizer:
  weight_decay: 0.02
