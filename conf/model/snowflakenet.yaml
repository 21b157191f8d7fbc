# The released network. pointmend.networks.SnowflakeNet documents each argument.
defaults: [_snowflake, _self_]

_target_: pointmend.networks.SnowflakeNet
seeds: 256
neighbours: 16
