output_points: 16384
