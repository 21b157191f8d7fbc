_target_: pointmend.losses.WeightedLoss
weights:
  final: 1.0
  crowding: 0.15
  seeds: 0.4
  skeleton: 0.25
  placement: 1.0  # the network computes this and heading
  heading: 0.05
terms:
  final: {_target_: pointmend.losses.SampledChamfer, stage: final, samples: 2048, squares: 5.0}
  crowding: {_target_: pointmend.losses.Crowding, stage: centres, spacing: 0.03}
  seeds: {_target_: pointmend.losses.SampledChamfer, stage: seeds, target_points: 768}
  skeleton: {_target_: pointmend.losses.SampledChamfer, stage: skeleton, target_points: 768}
