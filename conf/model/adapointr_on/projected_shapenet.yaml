sampled: 256
centres: 128
patch_points: 16
scale: 1.0
