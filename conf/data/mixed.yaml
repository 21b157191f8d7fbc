# Generated shapes and a directory of meshes. Each part takes the arguments of its DataModule.
defaults: [_common, _self_]

_target_: pointmend.data.MixedDataModule
parts:
  generated:
    _target_: pointmend.data.VariedDataModule
    train_shapes: 16000
    val_shapes: 100
    test_shapes: 250
    views: 1
    extended_scans: 0.0
    extended_shapes: 0
  meshes:
    _target_: pointmend.data.MeshDataModule
    root: ???
    draws: 16000
    category_weights: {}
    bend: 0.7
    up: y
    extended_scans: 0.0
