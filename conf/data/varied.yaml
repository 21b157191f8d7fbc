defaults: [generated, _self_]

_target_: pointmend.data.VariedDataModule
train_shapes: 64000
val_shapes: 200
test_shapes: 500
all_views: false
extended_scans: 0.0  # the probability of a training scan from above, occluded, merged, and so on
extended_shapes: 0  # additional training shapes: organic ones, heaps, parcels and detailed cars
