# @package _global_
# The same as baseline. The built-in grids use it for a paper's network.
