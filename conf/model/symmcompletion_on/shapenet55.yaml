factors: [2, 3]
append_input: true
scale: 2.0  # the data module scales these shapes by 0.5
