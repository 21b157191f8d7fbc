defaults: [_encoder, _self_]

_target_: pointmend.networks.FC
decoder_widths: [1024, 1024]
output_points: 16384
