# The network of the shipped weights. pointmend.networks.SolidMendNet documents each argument.
defaults: [mend, _self_]

_target_: pointmend.networks.SolidMendNet
surface_points: 1024
known_tokens: 160
mirrors: [z, x]
width: 256
rounds: [3, 2]
patch_width: 96
loose_share: 0.45
field_widths: [32, 96, 64]
up_widths: [48, 192]
sideways_share: 0.1
