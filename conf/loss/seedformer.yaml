# SnowflakeNet's loss times 1,000, with each squared distance clamped to at least 1e-9.
defaults: [snowflakenet, _self_]

weights:
  seeds: 1000.0
  p1: 1000.0
  p2: 1000.0
  final: 1000.0
  partial: 1000.0
terms:
  seeds: &floor {floor: 3.16227766e-5}
  p1: *floor
  p2: *floor
  final: *floor
  partial: *floor
