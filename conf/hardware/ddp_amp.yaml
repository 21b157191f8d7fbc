defaults: [ddp, _self_]

precision: bf16-mixed
