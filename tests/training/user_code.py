"""The networks, loss terms and data that a user's script would pass to ``CompletionModule``."""

import torch
from torch import nn
from torch.utils.data import DataLoader

import pointmend
from pointmend.data import GeneratedDataModule
from pointmend.losses import Term
from pointmend.networks import Completion, CompletionNetwork
from tests.helpers import sample_chair_clouds
from tests.training.toy import make_quiet_trainer

TARGETS = sample_chair_clouds(4, 64)
SCANS = TARGETS[:, :16] + 0.2
PAIRS = list(zip(SCANS, TARGETS, strict=True))


@pointmend.register_network("translation")
class TranslationNetwork(CompletionNetwork):
    """Adds a learned offset to the scan. It accepts, and so records, any further argument."""

    def __init__(self, initial_offset=(0.0, 0.0, 0.0), **_):
        super().__init__()
        self.initial_offset = initial_offset
        self.offset = nn.Parameter(torch.as_tensor(initial_offset).float().clone())

    def forward(self, partial):
        return Completion(partial + self.offset)


class StandardDeviationTerm(Term):
    def __init__(self, power):
        super().__init__()
        self.power = power

    def forward(self, comparison):
        return comparison.points(self.stage).std((1, 2)) ** self.power


def make_tiny_data(**options):
    return GeneratedDataModule(8, 4, 5, views=1, complete_points=128, batch_size=2, **options)


def fit_module(module, data=None, checkpoint_path=None, **options):
    """Train for 4 steps on ``data`` or ``PAIRS``, optionally save, and return the Trainer."""
    trainer = make_quiet_trainer(**{"max_steps": 4} | options)
    trainer.fit(module, data or DataLoader(PAIRS, 2))
    if checkpoint_path:
        trainer.save_checkpoint(checkpoint_path)
    return trainer
