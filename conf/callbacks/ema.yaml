# An exponential moving average of the weights, which validation and every model file use.
ema:
  _target_: pointmend.training.ExponentialMovingAverage
  decay: 0.999
  warmup: true  # limits the decay to step / (step + 9)
