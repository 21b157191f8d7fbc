# @package _global_
# MendNet: every token comes from the global code.
model:
  known_tokens: 0
  missing_tokens: 192
