# @package _global_
loss:
  ramps:
    final:
      _target_: pointmend.losses.Ramp
      steps: [100, 200, 500]
      factors: [0.01, 0.1, 0.5, 1.0]
