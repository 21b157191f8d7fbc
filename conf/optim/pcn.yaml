# The recipe of PCN, which also trained FC and FoldingNet.
defaults: [_adam, _self_]

lr: 1.0e-4
batch_size: 32
epochs: -1
steps: 300000
schedule: null
