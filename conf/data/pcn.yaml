defaults: [_common, _self_]

_target_: pointmend.data.PCNDataModule
root: ???
index: null  # null: PCN.json or ShapeNet.json in the root, or else every pair found
