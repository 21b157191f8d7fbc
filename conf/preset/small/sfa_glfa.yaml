# @package _global_
defaults: [_sfa]
