# Writes logs/version_<n>/metrics.csv in the run directory, with no network access.
csv:
  _target_: pytorch_lightning.loggers.CSVLogger
  name: logs
