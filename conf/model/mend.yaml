# pointmend.networks.MendNet documents each argument.
_target_: pointmend.networks.MendNet
input_points: 2048
output_points: 16384
surface_points: 768
encoded_points: 256
point_widths: [64, 64]
code_widths: [128, 256]
known_tokens: 96
missing_tokens: 96
mirrors: [z, x, xz]
width: 128
rounds: [2, 2]
local_attention: true
children: 8
patch_width: 64
loose_share: 0.4
locator_widths: [48, 192]
