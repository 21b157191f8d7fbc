weights:
  chamfer: 1.0e+6
  sharp: 0.0
  occupancy: 1000.0
  density: 1.0e+11
  locality: 0.0
