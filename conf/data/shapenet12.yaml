defaults: [_common, _self_]

_target_: pointmend.data.ShapeNet12DataModule
root: ???
unseen: [airplane, knife, pistol, rocket]
complete_points: 2048
edges:
  ratio: 5.0
