# @package _global_
# MendNet: the small preset's three layers, in one round, so the scan is queried once.
model:
  rounds: [3]
