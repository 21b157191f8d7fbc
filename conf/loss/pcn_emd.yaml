defaults: [_ramped, _self_]

weights:
  coarse: 1.0
terms:
  coarse: {_target_: pointmend.losses.EMD, stage: coarse, method: soft}
