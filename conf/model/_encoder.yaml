input_points: 2048
point_widths: [128, 256]
code_widths: [512, 1024]
