defaults: [_encoder, _self_]

_target_: pointmend.networks.FoldingNet
fold_widths: [512, 512]
grid_side: 128
