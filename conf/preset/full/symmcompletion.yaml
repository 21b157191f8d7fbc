# @package _global_
hardware:
  cpu_bfloat16: false
