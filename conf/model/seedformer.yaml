# The released network. pointmend.networks.SeedFormer documents each argument.
defaults:
  - _snowflake
  - _self_
  - optional seedformer_on@_here_: ${data}

_target_: pointmend.networks.SeedFormer
seed_factor: 2
neighbours: 20
