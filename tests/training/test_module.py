"""``CompletionModule`` with a user's networks, losses, loaders and Trainer."""

import os
import signal
import subprocess
import sys
import warnings

import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.tuner import Tuner
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader

from pointmend import ops
from pointmend.data.batch import SampleSpec
from pointmend.errors import InputError
from pointmend.losses import Chamfer, WeightedLoss
from pointmend.training import CompletionModule, KeepFreedMemory, memory
from tests.helpers import build_module
from tests.training.toy import OWN_TRAINER, make_quiet_trainer
from tests.training.user_code import (
    PAIRS,
    SCANS,
    TARGETS,
    TranslationNetwork,
    fit_module,
    make_tiny_data,
)

pytestmark = OWN_TRAINER


class AuxiliaryLossNetwork(TranslationNetwork):
    """Has a parameter that only its auxiliary loss uses, and that only in every second step."""

    def __init__(self):
        super().__init__()
        self.size = nn.Parameter(torch.zeros(()))
        self.call_count = 0

    def training_forward(self, batch):
        completion = self(batch.partial)
        self.call_count += 1
        if self.call_count % 2:
            completion.losses["size"] = (self.size - batch.complete.std((1, 2))).square()
        return completion


@pytest.mark.parametrize(
    "samples",
    [
        PAIRS,
        [(scan.double().numpy(), target.double().numpy()) for scan, target in PAIRS],
        [
            {"partial": scan, "complete": target, "name": "chair", "category": "seat"}
            for scan, target in PAIRS
        ],
    ],
    ids=["tuples", "float64", "dicts"],
)
@pytest.mark.parametrize("loss", [None, Chamfer(), ops.chamfer], ids=["none", "term", "function"])
def test_fit_with_plain_module_and_loader_matches_manual_loop(samples, loss):
    network = nn.Linear(3, 3)
    reference = nn.Linear(3, 3)
    reference.load_state_dict(network.state_dict())

    fit_module(CompletionModule(network, loss), DataLoader(samples, 4))

    optimizer = torch.optim.Adam(reference.parameters())
    for _ in range(4):
        optimizer.zero_grad()
        ops.chamfer(reference(SCANS), TARGETS).mean().backward()
        optimizer.step()
    assert_close(network.state_dict(), reference.state_dict())


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ((1, SCANS[0], TARGETS[0]), "a batch must be"),
        ({"a": 1}, "the keys"),
        ((SCANS[0].T,) * 2, r"\(B, N, 3\)"),
    ],
)
def test_fit_with_unsupported_batch_raises(batch, message):
    with pytest.raises(InputError, match=message):
        fit_module(CompletionModule(TranslationNetwork()), DataLoader([batch]))


@pytest.mark.parametrize(
    ("declared_points", "data_points", "expected"),
    [(None, "loader", 16), (24, "loader", 24), (24, None, 24), (24, 9, 9)],
)
def test_fit_resolves_input_points_before_first_step(declared_points, data_points, expected):
    network = TranslationNetwork()
    if declared_points:
        network.input_points = declared_points
    specs = []
    network.register_forward_pre_hook(lambda *_: specs.append(module.sample_spec))
    module = CompletionModule(network)
    data = None if data_points == "loader" else make_tiny_data(input_points=data_points)

    fit_module(module, data, max_steps=2, limit_val_batches=0)

    assert specs == [SampleSpec(expected, "random")] * 2


def test_predict_accepts_scans_pairs_and_data_module():
    module = CompletionModule(TranslationNetwork((1.0, 0.0, 0.0)))
    for samples in (SCANS, PAIRS):
        actual = torch.cat(make_quiet_trainer().predict(module, DataLoader(samples, 3)))
        assert_close(actual, SCANS + torch.tensor([1.0, 0, 0]))
    predictions = make_quiet_trainer().predict(module, make_tiny_data(input_points=9))
    assert torch.cat(predictions).shape == (5, 9, 3)


def test_fit_with_overfit_batches_repeats_one_batch():
    scans_by_step = []

    class ScanRecorder(Callback):
        def on_train_batch_start(self, trainer, module, batch, batch_idx):
            scans_by_step.append(batch.partial)

    module = CompletionModule(TranslationNetwork())
    fit_module(module, make_tiny_data(), overfit_batches=1, callbacks=[ScanRecorder()])

    assert len(scans_by_step) == 4
    assert all(torch.equal(scans, scans_by_step[0]) for scans in scans_by_step)


def test_fit_with_two_validation_loaders_logs_scores_of_each():
    loaders = [DataLoader(PAIRS, 3), DataLoader(list(zip(TARGETS, TARGETS, strict=True)), 2)]
    trainer = make_quiet_trainer(max_steps=4)

    trainer.fit(CompletionModule(TranslationNetwork(), lr=0), loaders[0], loaders)

    scores = [trainer.callback_metrics[f"val/cd_l1/dataloader_idx_{index}"] for index in (0, 1)]
    assert_close(scores, [ops.chamfer(SCANS, TARGETS).mean(), torch.tensor(0.0)])
    assert trainer.callback_metrics["val/cd_l1"] == scores[0]


@pytest.mark.slow
def test_lr_find_sets_learning_rate_of_later_fit(tmp_path):
    module = build_module("fc", "size=small")
    trainer = make_quiet_trainer(max_steps=4, default_root_dir=tmp_path)
    initial_state = {name: value.clone() for name, value in module.state_dict().items()}

    finder = Tuner(trainer).lr_find(
        module, datamodule=make_tiny_data(), num_training=30, max_lr=1e6
    )

    assert module.lr == finder.suggestion() != 4e-3
    assert_close(module.state_dict(), initial_state)
    trainer.fit(module, make_tiny_data())
    assert trainer.optimizers[0].param_groups[0]["initial_lr"] == pytest.approx(module.lr)


@pytest.mark.parametrize(
    ("loss", "is_used"),
    [(None, True), (WeightedLoss({"a": Chamfer()}, {"a": 1, "size": 0}), False)],
    ids=["default weight", "weight 0"],
)
def test_fit_uses_auxiliary_loss_unless_its_weight_is_zero(loss, is_used):
    module = CompletionModule(AuxiliaryLossNetwork(), loss)
    trainer = fit_module(module, log_every_n_steps=1)
    assert (module.network.size.item() > 0) == is_used
    assert ("train/size" in trainer.callback_metrics) == is_used


@pytest.mark.slow
def test_fit_with_default_loss_trains_mendnet_locator():
    network = build_module("mend", "size=small", "model.output_points=64").network
    initial_weight = network.locator.head.get_layer(-1).weight.clone()
    fit_module(CompletionModule(network), max_steps=1)
    assert not torch.equal(network.locator.head.get_layer(-1).weight, initial_weight)


def test_fit_changes_allocator_only_with_callback_which_restores_it_after_error(monkeypatch):
    calls = []
    monkeypatch.setattr(memory, "keep_freed_memory", lambda: calls.append("keep"))
    monkeypatch.setattr(memory, "return_freed_memory", lambda: calls.append("return"))

    fit_module(CompletionModule(TranslationNetwork()))
    assert not calls

    failing_module = CompletionModule(TranslationNetwork(), lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit_module(failing_module, callbacks=[KeepFreedMemory()])
    assert calls == ["keep", "return"]


def test_fit_leaves_process_state_unchanged():
    def get_process_state():
        return (
            dict(os.environ),
            list(warnings.filters),
            signal.getsignal(signal.SIGTERM),
            torch.get_num_threads(),
            torch.get_default_dtype(),
            torch.get_float32_matmul_precision(),
            torch.backends.cudnn.allow_tf32,
            torch.backends.cudnn.benchmark,
        )

    module = CompletionModule(TranslationNetwork())
    trainer = make_quiet_trainer(max_steps=2)
    initial_state = get_process_state()

    trainer.fit(module, DataLoader(PAIRS, 2), DataLoader(PAIRS, 2))

    assert get_process_state() == initial_state


@pytest.mark.slow
def test_import_lists_subpackages_and_training_does_not_import_hydra():
    script = """
import sys, pointmend
assert {"inference", "load", "register_network", "training"} <= set(dir(pointmend))
assert pointmend.inference.load and pointmend.training.evaluate and "hydra" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
