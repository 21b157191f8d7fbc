# Writes event files to tensorboard/ in the run directory; needs the extra "tensorboard".
tensorboard:
  _target_: pytorch_lightning.loggers.TensorBoardLogger
  name: tensorboard
  version: ""  # a resumed run continues its curves
  default_hp_metric: false
