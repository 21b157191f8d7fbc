# @package _global_
# Any model, unchanged: the first row of a grid of your own.
