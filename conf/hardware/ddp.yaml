defaults: [gpu, _self_]

devices: -1
strategy: ddp
