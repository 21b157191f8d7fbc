defaults: [pointr, _self_]

weights:
  denoising: 0.5  # computed by the network
