defaults: [_encoder, _self_]

_target_: pointmend.networks.TopNet
fan_outs: [4, 4, 4, 4, 8, 8]
node_width: 8
root_widths: [256, 64]
level_widths: [1032, 516, 258, 129]
