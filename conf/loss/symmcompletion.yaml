defaults: [chamfer, _self_]

weights:
  coarse: 1.0
  middle: 1.0
terms:
  coarse: {_target_: pointmend.losses.Chamfer, stage: coarse, kind: l1}
  middle: {_target_: pointmend.losses.Chamfer, stage: middle, kind: l1}
