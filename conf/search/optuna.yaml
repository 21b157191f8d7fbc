# @package _global_
# Minimizes the validation CD-L1; needs the extra "optuna". Extend the search space on the
# command line, as in 'loss.weights.coarse=interval(0,2)'.
defaults:
  - override /hydra/sweeper: optuna
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    direction: minimize
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0  # repeats the same trials, so that an interrupted search resumes
    params:
      optim.lr: tag(log, interval(1e-4, 1e-2))
