defaults: [gpu, _self_]

precision: bf16-mixed
