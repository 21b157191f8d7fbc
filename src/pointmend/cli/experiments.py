"""The arguments and the help of ``pointmend train``, ``evaluate`` and ``features``."""

import argparse
import textwrap
from typing import Any

from pointmend.experiments.config.groups import COMMAND_GROUPS, list_command_options

_HELP_WIDTH = 100
_TRAIN_DESCRIPTION = """\
Train a network. The run directory gets config.yaml, checkpoints/best.ckpt and last.ckpt,
metrics.json and samples.png. The same command and run_dir resume from last.ckpt.

examples:
  pointmend train size=small
  pointmend train model=sfa_glfa data=pcn data.root=ShapeNetCompletion hardware=gpu_amp
  pointmend train init=default data=folder data.root=my_set optim.lr=1e-3
  pointmend train -m size=small seed=0,1,2 loss.weights.repulsion=0,0.2
  pointmend train -m ablation=sfa_loss size=small seed=0,1 run_dir=runs/loss

common overrides:
  run_dir=DIR  seed=N  optim.lr=X  data.root=DIR  data.batch_size=N  data.categories=[chair]
  trainer.max_steps=N  trainer.max_epochs=N  loss.weights.<term>=X  model.<argument>=X
  data.global_batch_size=N  init=PATH|default (fine-tune that model)  compile=true  cuda_graph=true
  name=TEXT  monitor=val/f_score  'callbacks=[ema,early_stopping]'  'logger=[csv,tensorboard]'
"""
_EVALUATE_DESCRIPTION = """\
Score a checkpoint on the dataset that it was trained on, unless data= names another, or score
the point clouds that other code wrote. The run directory gets metrics.json and per_sample.csv.

examples:
  pointmend evaluate ckpt=runs/first/checkpoints/best.ckpt
  pointmend evaluate ckpt=best.ckpt data=pcn data.root=ShapeNetCompletion
  pointmend evaluate predictions=their_outputs name=TheirNet data=pcn data.root=ShapeNetCompletion
  pointmend evaluate -m 'ckpt=runs/sweep/*/checkpoints/best.ckpt' run_dir=runs/sweep/scores
  pointmend evaluate model=retrieval

common overrides:
  ckpt=PATH|default  split=test|val|novel  run_dir=DIR  data.root=DIR  data.batch_size=N
  allow_missing=true (score predictions= although some samples have no file)
  save_predictions=true  emd=true  dcd=true  normal_consistency=true
  fpd=PATH (from `pointmend features`)
  points=N (the output size)  target_points=N  stage=NAME (score that instead of the output)
  data.reference_root=DIR (cars for KITTI's MMD)
"""
_FEATURES_DESCRIPTION = """\
Train a PointNet to classify a dataset's categories. `pointmend evaluate fpd=PATH` compares
its features; PATH is checkpoints/features.ckpt in the run directory.

example:
  pointmend features data=pcn data.root=ShapeNetCompletion run_dir=runs/features
"""
# The summary and the description of each command.
_HELP_TEXTS = {
    "train": ("train a network", _TRAIN_DESCRIPTION),
    "evaluate": ("score a checkpoint on a dataset", _EVALUATE_DESCRIPTION),
    "features": ("train the feature network for FPD", _FEATURES_DESCRIPTION),
}
COMMAND_NAMES = tuple(_HELP_TEXTS)


def _format_group_options(command: str, group: str) -> str:
    """Return the help lines that list the options of a config group."""
    text = f"{group}= {' '.join(list_command_options(command, group))}"
    return textwrap.fill(text, _HELP_WIDTH, initial_indent="  ", subsequent_indent="      ")


def add_parsers(commands: Any) -> None:
    """Add the commands that Hydra runs. Their parsers only print the help.

    Args:
        commands: The result of ``ArgumentParser.add_subparsers``.
    """
    for name, (summary, description) in _HELP_TEXTS.items():
        options = "\n".join(_format_group_options(name, group) for group in COMMAND_GROUPS[name])
        parser = commands.add_parser(
            name,
            help=summary,
            usage=f"pointmend {name} [-m] [KEY=VALUE ...]",
            description=f"{description}\nchoices:\n{options}",
            epilog="Hydra's other flags work too; --hydra-help lists them.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        parser.add_argument(
            "-m", "--multirun", action="store_true", help="one job for each combination of values"
        )
        parser.add_argument(
            "--cfg", metavar="job", help="print the configuration that would run, and exit"
        )
