defaults: [_ramped, _self_]

weights:
  coarse: 0.5
  selected: 1.0
  repulsion: 0.2
terms:
  coarse: {_target_: pointmend.losses.Chamfer, stage: coarse, kind: l1}
  selected: {_target_: pointmend.losses.Chamfer, stage: selected, kind: l1}
  repulsion:
    _target_: pointmend.losses.Repulsion
    stage: selected
    radius: 0.07
    bandwidth: 0.03
    summed: false
