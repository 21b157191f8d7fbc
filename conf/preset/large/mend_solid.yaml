# @package _global_
defaults: [mend, _self_]
