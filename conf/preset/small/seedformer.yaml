# @package _global_
defaults: [_snowflake, _self_]
