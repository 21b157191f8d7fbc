defaults: [_common, _self_]

_target_: pointmend.data.ProjectedShapeNetDataModule
root: ???
subset: 55  # or 34
