# @package _global_
defaults: [_snowflake, _self_]

model:
  seeds: 64
