defaults: [_common, _self_]

_target_: pointmend.data.GeneratedDataModule
train_shapes: 4096
val_shapes: 128
test_shapes: 256
views: 8
complete_points: 16384
