# The final stage's Chamfer distance, whose weight ramps up while an earlier stage converges.
defaults: [chamfer, _self_]

ramps:
  final:
    _target_: pointmend.losses.Ramp
    steps: [10000, 20000, 50000]
    factors: [0.01, 0.1, 0.5, 1.0]
