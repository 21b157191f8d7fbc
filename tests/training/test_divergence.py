"""Steps whose loss is not finite, with and without a loss scaler."""

from functools import partial

import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.plugins import MixedPrecision
from torch import nn
from torch.utils.data import DataLoader

from pointmend.errors import DivergenceError
from pointmend.training import CompletionModule, ExponentialMovingAverage
from tests.training.toy import OWN_TRAINER, make_pairs, make_quiet_trainer

pytestmark = OWN_TRAINER
ACCELERATORS = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


class OverflowingNetwork(nn.Module):
    """The input of its batch norm is infinite in ``overflow_steps``."""

    def __init__(self, overflow_steps):
        super().__init__()
        self.overflow_steps = overflow_steps
        self.step = 0
        self.layer = nn.Linear(3, 3)
        self.norm = nn.BatchNorm1d(3)

    def forward(self, partial):
        factor = torch.inf if self.step in self.overflow_steps else 1.0
        self.step += 1
        return self.norm((factor * self.layer(partial)).mT).mT


class StateRecorder(Callback):
    """Keeps the floating-point state of the network before each step."""

    def __init__(self):
        self.states = []

    def on_train_batch_start(self, trainer, module, *_):
        state = module.network.state_dict()
        self.states.append(
            {name: value.clone() for name, value in state.items() if value.is_floating_point()}
        )


def fit_network(network, accelerator, step_count, **options):
    module = CompletionModule(network, optimizer=partial(torch.optim.SGD, lr=0.1))
    trainer = make_quiet_trainer(
        accelerator=accelerator, max_steps=step_count, limit_val_batches=0, **options
    )
    trainer.fit(module, DataLoader(make_pairs(4), batch_size=2))
    return trainer


def make_float16_plugin(accelerator):
    """``precision="16-mixed"`` would become bfloat16 on a CPU."""
    scaler = torch.amp.GradScaler(accelerator, init_scale=64)
    return MixedPrecision("16-mixed", accelerator, scaler)


@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_overflow_under_float16_skips_that_step_alone(accelerator):
    recorder = StateRecorder()
    callbacks = [recorder, ExponentialMovingAverage()]
    options = {"plugins": [make_float16_plugin(accelerator)], "callbacks": callbacks}

    trainer = fit_network(OverflowingNetwork([2]), accelerator, 5, **options)

    assert trainer.precision_plugin.scaler.get_scale() == 32
    assert trainer.model.network.norm.running_mean.isfinite().all()  # the average
    torch.testing.assert_close(recorder.states[3], recorder.states[2], rtol=0, atol=0)
    for name in ("layer.weight", "norm.running_mean"):
        assert recorder.states[4][name].isfinite().all()
        assert not torch.equal(recorder.states[4][name], recorder.states[3][name])


@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_overflow_in_every_step_under_float16_raises(accelerator):
    plugins = [make_float16_plugin(accelerator)]
    with pytest.raises(DivergenceError, match="keep overflowing in float16"):
        fit_network(OverflowingNetwork(range(1, 99)), accelerator, 60, plugins=plugins)


@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_overflow_without_scaler_raises_with_step_and_term(accelerator):
    with pytest.raises(DivergenceError, match="not finite at step 2, in: final"):
        fit_network(OverflowingNetwork([2]), accelerator, 5)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
def test_training_step_on_cuda_has_no_host_device_synchronization():
    class SynchronizationCheck(Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step >= 2:
                torch.cuda.set_sync_debug_mode("error")

        def on_train_batch_end(self, *_):
            torch.cuda.set_sync_debug_mode("default")

    try:
        trainer = fit_network(OverflowingNetwork([]), "cuda", 6, callbacks=[SynchronizationCheck()])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.global_step == 6
