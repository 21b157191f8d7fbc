factors: [1, 4, 4]
scale: 2.0  # the data module scales these shapes by 0.5
