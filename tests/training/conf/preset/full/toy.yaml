# @package _global_
data:
  views: 1
