defaults: [ddp, _self_]

accelerator: cpu
devices: 2
