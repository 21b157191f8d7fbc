defaults: [mend, _self_]

optimizer:
  bfloat16: true
