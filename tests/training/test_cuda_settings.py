"""The process-wide settings that depend on the Trainer's device."""

from types import SimpleNamespace

import pytest
import torch
from torch.backends import cudnn
from torch.utils.data import DataLoader

from pointmend.evaluation.accumulator import ScoreAccumulator
from pointmend.training import CompletionModule, CudaSettings, KeepFreedMemory, memory
from pointmend.utils.precision import set_tf32
from tests.training.toy import OWN_TRAINER, make_pairs, make_quiet_trainer


def make_fake_trainer(device):
    return SimpleNamespace(strategy=SimpleNamespace(root_device=torch.device(device)))


def read_flags():
    return torch.backends.cuda.matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark


@pytest.mark.parametrize(
    ("device", "options", "expected"),
    [
        ("cuda", {}, (True, True, True)),
        ("cuda", {"matmul_precision": "highest", "cudnn_benchmark": False}, (False, False, False)),
        ("cpu", {}, (False, True, False)),  # torch's defaults
    ],
)
@pytest.mark.parametrize("final_hook", ["on_fit_end", "on_exception"])
def test_cuda_settings_apply_on_cuda_until_fit_ends(device, options, expected, final_hook):
    initial_flags = read_flags()
    callback = CudaSettings(**options)

    callback.on_fit_start(make_fake_trainer(device))
    flags = read_flags()
    getattr(callback, final_hook)()

    assert flags == expected
    assert read_flags() == initial_flags


def test_cuda_settings_in_deterministic_mode_disable_autotuning(monkeypatch):
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    callback = CudaSettings()

    callback.on_fit_start(make_fake_trainer("cuda"))
    is_autotuning = cudnn.benchmark
    callback.on_fit_end()

    assert not is_autotuning


@OWN_TRAINER
def test_fit_with_tf32_predicts_and_scores_without_it(monkeypatch):
    flags = []
    update_scores = ScoreAccumulator.update

    def record_flags(stage):
        flags.append((stage, *read_flags()[:2]))

    def record_and_update(*arguments):
        record_flags("scores")
        update_scores(*arguments)

    monkeypatch.setattr(ScoreAccumulator, "update", record_and_update)
    network = torch.nn.Linear(3, 3)
    network.register_forward_hook(lambda *_: record_flags("train" if network.training else "val"))
    loader = DataLoader(make_pairs(1))
    with set_tf32(True):
        trainer = make_quiet_trainer(max_epochs=2, num_sanity_val_steps=0)
        trainer.fit(CompletionModule(network), loader, loader)

    assert flags == 2 * [("train", True, True), ("val", False, False), ("scores", False, False)]


def test_keep_freed_memory_on_cuda_leaves_allocator_unchanged(monkeypatch):
    monkeypatch.setattr(memory, "keep_freed_memory", pytest.fail)
    monkeypatch.setattr(memory, "return_freed_memory", pytest.fail)
    trainer = make_fake_trainer("cuda")

    KeepFreedMemory().setup(trainer)
    KeepFreedMemory().teardown(trainer)
