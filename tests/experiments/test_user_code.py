"""The commands with a network, a loss term and a dataset from outside the package."""

import pytest

from pointmend.cli.main import main
from tests.training.toy import run_command

USER_MODULE = """
import numpy as np
import torch
from pointmend.data import CompletionDataModule, Shape, Source
from pointmend.losses import Term
from pointmend.networks import Completion, CompletionNetwork

class Mirror(CompletionNetwork):
    def __init__(self, input_points=32):
        super().__init__()
        self.input_points = input_points
        self.layer = torch.nn.Linear(3, 3)

    def forward(self, partial):
        return Completion(torch.cat([partial, self.layer(partial)], 1))

class Spread(Term):
    def forward(self, comparison):
        return comparison.points(self.stage).std((1, 2))

class Blobs(Source):
    shapes = [Shape("blob", str(index)) for index in range(4)]

    def fingerprint(self):
        return "blobs"

    def complete(self, index):
        return np.random.default_rng(index).random((64, 3), np.float32) - 0.5

    def scan(self, index, view, rng):
        return self.complete(index)[:20]

class BlobData(CompletionDataModule):
    def source(self, split):
        return Blobs()
"""
SPREAD_LOSS = """
defaults: [chamfer, _self_]
weights: {spread: 1}
terms: {spread: {_target_: user_module.Spread}}
"""


@pytest.mark.slow
def test_user_network_loss_and_dataset_train_evaluate_and_report(
    tmp_path, monkeypatch, write_config
):
    (tmp_path / "user_module.py").write_text(USER_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    write_config("model/mirror", "_target_: user_module.Mirror")
    write_config("loss/spread", SPREAD_LOSS)
    write_config("data/blobs", "defaults: [_common, _self_]\n_target_: user_module.BlobData")
    arguments = ("--config-dir", str(tmp_path / "conf"), "model=mirror", "data=blobs")
    train_command = ("train", *arguments, "trainer.max_steps=2", "trainer.log_every_n_steps=1")

    run_command(tmp_path / "default_loss", *train_command)
    run_command(tmp_path / "spread", *train_command, "loss=spread")
    checkpoint_override = f"ckpt={tmp_path}/spread/checkpoints/best.ckpt"
    results = run_command(tmp_path / "test", "evaluate", *arguments, checkpoint_override)

    assert "train/spread" in (tmp_path / "spread/logs/version_0/metrics.csv").read_text()
    assert list(results["per_category"]) == ["blob"]
    assert main(["report", str(tmp_path)]) == 0
