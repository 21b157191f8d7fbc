# @package _global_
model:
  surface_points: 2048
  encoded_points: 1024
  point_widths: [128, 128]
  code_widths: [256, 512]
  known_tokens: 256
  missing_tokens: 256
  width: 384
  rounds: [3, 3, 3]
  patch_width: 192
  locator_widths: [128, 512]
