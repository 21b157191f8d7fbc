"""Tiny networks, and commands that train them in a fraction of a second."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from torch import distributed, nn

import pointmend
from pointmend.cli.main import main
from pointmend.networks import Completion, CompletionNetwork

TOY_DATA = (
    "data.train_shapes=16",
    "data.val_shapes=3",
    "data.test_shapes=5",
    "data.complete_points=64",
    "data.categories=[chair]",
    "trainer.enable_progress_bar=false",
)
TOY_MODEL = (f"--config-dir={Path(__file__).parent / 'conf'}", "model=toy")
TOY_RUN = (*TOY_MODEL, *TOY_DATA, "hardware=cpu")
# A user's own Trainer gets Lightning's advice, which the commands filter or never cause.
OWN_TRAINER = pytest.mark.filterwarnings(
    "ignore:.*LeafSpec", "ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning"
)
NOISE_SOURCES = {
    "torch": lambda points: torch.randn_like(points),
    "numpy": lambda points: points.new_tensor(np.random.normal(size=points.shape)),  # noqa: NPY002
    "python": lambda points: random.random(),
}


@pointmend.register_network("toy_network")
class ToyNetwork(CompletionNetwork):
    """A linear layer. With a ``noise_source``, it adds noise in evaluation mode."""

    input_points = 16

    def __init__(self, noise_source=None):
        super().__init__()
        self.noise_source = noise_source
        self.layer = nn.Linear(3, 3)

    def forward(self, partial):
        points = self.layer(partial)
        if self.noise_source and not self.training:
            points = points + 0.1 * NOISE_SOURCES[self.noise_source](points)
        return Completion(points)


@pointmend.register_network("normalized_toy_network")
class NormalizedNetwork(ToyNetwork):
    """A linear layer and a batch norm."""

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)

    def forward(self, partial):
        return Completion(0.2 * self.norm(self.layer(partial).mT).mT)


class NanOnSecondRank(ToyNetwork):
    """Its term ``unstable`` is NaN from step 3 on, on rank 1 alone. The gradients stay finite."""

    step = -1  # the trial step

    def training_forward(self, batch):
        completion = self(batch.partial)
        is_nan = self.step >= 3 and distributed.get_rank() == 1
        completion.losses["unstable"] = torch.full((1,), torch.nan if is_nan else 0.0)
        self.step += 1
        return completion


class CudaOnlyNetwork(ToyNetwork):
    def forward(self, partial):
        if not partial.is_cuda:
            raise RuntimeError("this operator supports only CUDA tensors")
        return super().forward(partial)


class AutocastOnlyNetwork(ToyNetwork):
    def training_forward(self, batch):
        if not torch.is_autocast_enabled(batch.partial.device.type):
            raise RuntimeError("this operator supports only 16-bit inputs")
        return self(batch.partial)


def run_command(directory, *arguments):
    """Run ``pointmend`` in this process, and return its ``metrics.json``."""
    assert main([*arguments, f"run_dir={directory}"]) == 0
    return json.loads((directory / "metrics.json").read_text())


def load_last_checkpoint(run_directory):
    """Return the contents of a run's ``last.ckpt``."""
    return torch.load(run_directory / "checkpoints" / "last.ckpt", weights_only=True)


def read_logged_values(run_directory, name):
    """Return the values of one metric in the CSV log of a run's first job."""
    with (run_directory / "logs/version_0/metrics.csv").open() as stream:
        return [float(row[name]) for row in csv.DictReader(stream) if row[name]]


def make_quiet_trainer(**options):
    """Return a CPU Trainer that prints and writes nothing, unless ``options`` say otherwise."""
    defaults = {
        "accelerator": "cpu",
        "devices": 1,
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    return Trainer(**defaults | options)


def make_pairs(sample_count):
    """Return scans of 16 points with targets of 32."""
    targets = torch.rand(sample_count, 32, 3, generator=torch.Generator().manual_seed(0))
    return [(target[:16], target) for target in targets]
