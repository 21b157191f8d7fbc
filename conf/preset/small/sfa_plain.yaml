# @package _global_
defaults: [sfa_rfa]
