# @package _global_
# Minutes on a CPU. preset/small/ narrows each network and sets its number of steps.
defaults:
  - override /optim: _small

data:
  target_points: 2048
  all_views: false
