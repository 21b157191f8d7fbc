_target_: pointmend.losses.WeightedLoss
weights:
  final: 1.0
terms:
  final: {_target_: pointmend.losses.Chamfer, stage: final, kind: l1}
