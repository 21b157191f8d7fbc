# @package _global_
# Continues a trained mend_solid, given as init=, with the extended scans and shapes mixed in.
# It lasts twelve hours on any machine, and the cosine schedule follows the elapsed time.
defaults: [mend_solid, _self_]

checkpoint_steps: 50
data:
  parts:
    generated:
      extended_scans: 0.25
      extended_shapes: 48000
    meshes:
      extended_scans: 0.25
      category_weights: {shoe: 0.5}
loss:
  ramps:
    box_occupancy: {_target_: pointmend.losses.Ramp, steps: [3700], factors: [0, 1]}
    thin_coverage: ${.box_occupancy}
optim:
  lr: 7e-4
  steps: -1
  epochs: -1
trainer:
  max_time: "00:12:00:00"
