defaults: [_common, _self_]

_target_: pointmend.data.KittiDataModule
root: ???
reference_root: null  # complete cars, for MMD
protocol: pcn  # pcn: unsquared distances, as in SFA and VE-PCN; pointr: squared ones
