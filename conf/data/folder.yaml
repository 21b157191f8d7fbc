defaults: [_common, _self_]

_target_: pointmend.data.FolderDataModule
root: ???
complete_points: 16384
views: 8  # for shapes that come without scans
up: y
