# Map-style torch datasets of your own, each as {_target_: your.Dataset, ...}.
defaults: [_common, _self_]

_target_: pointmend.data.TorchDataModule
train: null
val: null
test: null
