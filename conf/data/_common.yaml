batch_size: 8  # for each process
global_batch_size: null  # for all processes together; replaces batch_size
input_points: null  # null: the network's input_points
target_points: null  # for training; null: all points of each target
all_views: true  # false: an epoch has one view of each shape
categories: null  # names or quoted ids; null: all
num_workers: null  # null: none on a CPU; for a GPU, the cores of its process less one
replay_repeats: 1  # above 1: steps that use each training sample, from a buffer on the device
replay_capacity: 4096  # samples in that buffer, for all processes together
occlusion:  # set one of these to replace the dataset's scans with holes cut into the targets
  _target_: pointmend.geometry.occlusion.Occlusion
  ratio: null
  radius: null
edges:  # labels for a loss that needs them
  _target_: pointmend.geometry.EdgeLabeller
  k: 100
  ratio: 1.8
  points: 2048
augment:  # for training
  _target_: pointmend.data.Augmentation
  mirror: 0.0  # the probability of z becoming -z
  mirror_x: 0.0  # the same for x
  rotation: 0.0  # the maximum angle about the up axis, in degrees and in both directions
  scale: 1.0  # the factor is drawn between 1 / scale and scale
  jitter: 0.0  # the standard deviation of the noise on each scan point
  dropout: 0.0  # the maximum fraction of the scan's points to drop
corruption:  # at test time, seeded by sample
  _target_: pointmend.data.Corruption
  noise: 0.0  # the standard deviation of the noise on each coordinate of the scan
  keep_fraction: 1.0  # the fraction of the scan's points to keep
  rotation: 0.0  # the maximum angle about the up axis, in degrees, of the scan and the target
  outlier_fraction: 0.0  # the fraction of the scan's points to replace with uniform ones
