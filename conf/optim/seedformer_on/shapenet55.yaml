schedule:
  every: 100
