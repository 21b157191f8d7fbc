defaults: [_common, _self_]

_target_: pointmend.data.MeshDataModule
root: ???
draws: null  # training samples in an epoch; null: 8 for each mesh
category_weights: {}
bend: 0.7
complete_points: 16384
up: y
extended_scans: 0.0  # the probability of a training scan from above, occluded, merged, and so on
