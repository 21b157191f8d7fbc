defaults: [_common, _self_]

_target_: pointmend.data.Completion3DDataModule
root: ???
edges:
  k: 150
