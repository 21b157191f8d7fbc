defaults: [auto, _self_]

accelerator: cpu  # in float32
