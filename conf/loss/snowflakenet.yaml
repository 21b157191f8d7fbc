_target_: pointmend.losses.WeightedLoss
weights:
  seeds: 1.0
  p1: 1.0
  p2: 1.0
  final: 1.0
  partial: 1.0
terms:
  seeds: {_target_: pointmend.losses.ThinnedChamfer, stage: seeds, kind: l1}
  p1: {_target_: pointmend.losses.ThinnedChamfer, stage: p1, kind: l1}
  p2: {_target_: pointmend.losses.ThinnedChamfer, stage: p2, kind: l1}
  final: {_target_: pointmend.losses.Chamfer, stage: final, kind: l1}
  partial: {_target_: pointmend.losses.PartialMatching, stage: final}
