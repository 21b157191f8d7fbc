patch_points: 16
scale: 2.0  # the data module scales these shapes by 0.5
