defaults: [auto, _self_]

accelerator: gpu
precision: 32-true
