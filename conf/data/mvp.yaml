defaults: [_common, _self_]

_target_: pointmend.data.MVPDataModule
root: ???
complete_points: 2048  # the older release also has 4096, 8192 and 16384
