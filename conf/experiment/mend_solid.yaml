# @package _global_
# The second training stage of the shipped weights. `make weights` sets init= and the meshes.
defaults:
  - _recipe
  - override /model: mend_solid
  - override /recipe: mend_solid
  - override /data: mixed
  - _self_

checkpoint_steps: 200
data:
  target_points: 8192
  parts:
    generated:
      train_shapes: 240000
    meshes:
      draws: 170000
      # Oversamples furniture and vehicles, which are more frequent in scans than in the meshes.
      category_weights:
        {car: 3, chair: 2.5, sofa: 2.5, airplane: 2, table: 2, lamp: 2, cabinet: 1.7, vessel: 1.3,
         food: 0.6, tool: 0.5, train: 0.4, plant: 0.4}
optim:
  lr: 1.5e-3
  steps: 40000
trainer:
  val_check_interval: 1000
