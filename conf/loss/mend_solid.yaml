defaults: [mend, _self_]

weights:
  crowding: 0.06
  occupancy: 0.05  # the network computes these six too
  box_occupancy: 0.125
  thin_coverage: 0.03
  uncertainty: 0.015
  up: 0.05
  reframing: 0.15
terms:
  final: {squares: 1.0}
