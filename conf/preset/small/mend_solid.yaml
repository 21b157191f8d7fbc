# @package _global_
defaults: [small/mend, _self_]
