"""torch's schedulers as the schedule of a module."""

import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_lightning.callbacks import LambdaCallback
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader

from pointmend.errors import InputError
from pointmend.training import CompletionModule
from pointmend.training.torch_schedulers import build_scheduler, has_run_length
from tests.training.toy import OWN_TRAINER, ToyNetwork, make_pairs, make_quiet_trainer

pytestmark = OWN_TRAINER

LOADER = DataLoader(make_pairs(4), batch_size=2)


def record_learning_rates(module, **options):
    """Train for three epochs of two steps, and return the Trainer and each step's rate."""
    rates = []

    def record_rate(trainer, *_):
        rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    recorder = LambdaCallback(on_train_batch_start=record_rate)
    trainer = make_quiet_trainer(callbacks=[recorder], **{"max_epochs": 3} | options)
    trainer.fit(module, LOADER, LOADER)
    return trainer, rates


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (partial(lr_scheduler.MultiStepLR, milestones=[1], gamma=0.5), [1, 1, 0.5, 0.5, 0.5, 0.5]),
        (
            partial(lr_scheduler.StepLR, step_size=3, gamma=0.5, interval="step"),
            [1, 1, 1, 0.5, 0.5, 0.5],
        ),
        (lr_scheduler.CosineAnnealingLR, [1, 1, 0.75, 0.75, 0.25, 0.25]),
        (
            partial(lr_scheduler.OneCycleLR, max_lr=0.1, pct_start=0.5, anneal_strategy="linear"),
            [0.04, 0.52, 1, 2 / 3, 1 / 3, 0],
        ),
    ],
)
def test_fit_follows_torch_scheduler_and_checkpoint_restores_it(tmp_path, schedule, expected):
    module = CompletionModule(ToyNetwork(), schedule=schedule, lr=0.1)

    trainer, rates = record_learning_rates(module)

    assert [10 * rate for rate in rates] == pytest.approx(expected, abs=1e-5)
    trainer.save_checkpoint(tmp_path / "module.ckpt", weights_only=False)
    restored = CompletionModule.load_from_checkpoint(tmp_path / "module.ckpt")
    assert restored.hparams["schedule"] == module.hparams["schedule"]


def test_plateau_scheduler_steps_once_for_each_validation():
    # No score improves by this threshold, so each validation after the first halves the rate.
    options = {"factor": 0.5, "patience": 0, "threshold": 0.99}
    schedule = partial(lr_scheduler.ReduceLROnPlateau, **options)
    module = CompletionModule(ToyNetwork(), schedule=schedule, lr=0.01)

    _, rates = record_learning_rates(module, max_epochs=7, check_val_every_n_epoch=2)

    assert rates == [0.01] * 8 + [0.005] * 4 + [0.0025] * 2


def make_optimizer():
    return torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=1)


def test_plateau_scheduler_takes_direction_of_its_score():
    factory = partial(lr_scheduler.ReduceLROnPlateau, monitor="val/f_score")
    assert build_scheduler(factory, make_optimizer(), math.inf).mode == "max"


@given(st.integers(1, 5), st.integers(1, 20))
def test_cosine_after_warmup_reaches_zero_at_end_of_run(warmup_length, decay_length):
    warmup = partial(lr_scheduler.LinearLR, total_iters=warmup_length)
    parts = [warmup, lr_scheduler.CosineAnnealingLR]
    factory = partial(lr_scheduler.SequentialLR, schedulers=parts, milestones=[warmup_length])
    scheduler = build_scheduler(factory, make_optimizer(), warmup_length + decay_length)
    rates = []
    for _ in range(warmup_length + decay_length):
        scheduler.optimizer.step()
        scheduler.step()
        rates += scheduler.get_last_lr()

    assert rates[warmup_length - 1] == pytest.approx(1)
    assert rates[-1] == pytest.approx(0, abs=1e-9) and rates[-2] > 1e-3
    assert has_run_length(scheduler.state_dict())


def test_scheduler_without_length_in_unlimited_run_raises():
    with pytest.raises(InputError, match="needs T_max, or a limit on the epochs"):
        build_scheduler(lr_scheduler.CosineAnnealingLR, make_optimizer(), math.inf)
