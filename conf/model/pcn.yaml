defaults: [_encoder, _self_]

_target_: pointmend.networks.PCN
decoder_widths: [1024, 1024]
coarse_points: 1024
fold_widths: [512, 512]
fold_side: 4
