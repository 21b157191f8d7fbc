"""Overrides and functions that the tests of the commands share."""

import json
from pathlib import Path

import torch

from pointmend.inference import export
from pointmend.networks import FC
from tests.helpers import TINY_DATA, TINY_RUN
from tests.training.toy import TOY_RUN, run_command

PROJECT_DIRECTORY = Path(__file__).parents[2]
QUIET_CPU = ("hardware=cpu", "trainer.enable_progress_bar=false")
TWO_TOY_STEPS = (*TOY_RUN, "trainer.max_steps=2")
# For a real network: two steps in an epoch, and one row in samples.png.
FEW_CHAIRS = (
    "data.train_shapes=4",
    "data.val_shapes=3",
    "data.test_shapes=5",
    "data.categories=[chair]",
    "data.batch_size=2",
)
TWO_TINY_STEPS = (
    *TINY_RUN,
    "data.train_shapes=4",
    "data.val_shapes=2",
    "data.test_shapes=3",
    "data.views=1",
    "data.batch_size=2",
    "trainer.max_steps=2",
)
# The overrides for GeneratedDataModule(2, 2, 2, complete_points=64).
TWO_SHAPES = (
    *QUIET_CPU,
    "data=generated",
    "data.train_shapes=2",
    "data.val_shapes=2",
    "data.test_shapes=2",
    "data.complete_points=64",
)


def train_tiny(run_directory, *overrides):
    """Train a real network at a tiny size, and return its ``metrics.json``."""
    return run_command(run_directory, "train", *TINY_RUN, *overrides)


def train_toy(run_directory, *overrides):
    """Train a linear layer, and return its ``metrics.json``."""
    return run_command(run_directory, "train", *TOY_RUN, *overrides)


def evaluate_tiny(run_directory, *overrides):
    """Evaluate on a tiny dataset, and return ``metrics.json``."""
    return run_command(run_directory, "evaluate", *TINY_DATA, *overrides)


def read_metrics(run_directory):
    return json.loads(Path(run_directory, "metrics.json").read_text())


def read_job_metrics(sweep_directory):
    """Return the ``metrics.json`` of each finished job, by its name without the hash."""
    return {
        path.parent.name.rpartition("_")[0]: read_metrics(path.parent)
        for path in sweep_directory.glob("*/metrics.json")
    }


def get_limits(config):
    return config.trainer.max_steps, config.trainer.max_epochs, config.trainer.get("max_time")


def export_random_model(seed):
    """Write ``model.safetensors`` into the working directory."""
    torch.manual_seed(seed)
    widths = {"point_widths": [4], "code_widths": [8, 8], "decoder_widths": [8]}
    export(FC(input_points=16, output_points=16, **widths), "model.safetensors")
