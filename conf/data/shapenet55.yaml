defaults: [_common, _self_]

_target_: pointmend.data.ShapeNet55DataModule
root: ???
subset: 55  # or 34
difficulty: median  # easy, median, hard, or all for CD-S, CD-M, CD-H and their mean
