output_points: 8192
