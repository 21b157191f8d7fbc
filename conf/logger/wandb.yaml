_target_: pytorch_lightning.loggers.WandbLogger
project: pointmend
entity: null
name: null  # null: name=, or else the name of the run directory
group: null  # null: the name of the sweep directory
offline: false
