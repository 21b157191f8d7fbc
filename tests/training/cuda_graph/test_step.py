"""``cuda_graph=True`` trains as eager mode does, or stops with the reason."""

import pickle
import random
from copy import deepcopy
from functools import partial

import pytest
import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.plugins import MixedPrecision
from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.testing import assert_close
from torch.utils.data import DataLoader

from pointmend.errors import DivergenceError, InputError
from pointmend.losses import Chamfer, Ramp, WeightedLoss
from pointmend.training import CompletionModule, ExponentialMovingAverage
from pointmend.training.callbacks import SeedEachStep
from pointmend.training.cuda_graph import STARTUP_STEP_COUNT
from pointmend.training.optimizers import Muon
from pointmend.training.schedules import EpochDecay, WarmupCosine
from tests.training.toy import OWN_TRAINER, make_pairs, make_quiet_trainer

pytestmark = OWN_TRAINER

FUSED_ADAM = partial(torch.optim.Adam, lr=0.01, fused=True)
EPOCH_DECAY = EpochDecay(every=1, factor=0.5, momentum=0.9)


class NoisyNetwork(nn.Module):
    """Has batch norm, dropout, and a matrix that is wide enough for Muon."""

    def __init__(self, transform=None):
        super().__init__()
        self.transform = transform
        self.layers = nn.Sequential(
            nn.Linear(3, 24, bias=False),
            nn.BatchNorm1d(24),
            nn.Tanh(),
            nn.Linear(24, 32),
            nn.Dropout(0.2),
            nn.Linear(32, 3),
        )

    def forward(self, partial):
        points = self.layers(partial.flatten(0, 1)).view_as(partial)
        return self.transform(points) if self.transform else points


class LossRecorder(Callback):
    def __init__(self):
        self.values = []

    def on_train_batch_end(self, trainer, module, *_):
        logged = trainer.callback_metrics
        self.values.append([logged["train/loss"], module.latest_terms["final"]])


def make_module(cuda_graph=True, transform=None, optimizer=FUSED_ADAM, **options):
    torch.manual_seed(0)
    loss = WeightedLoss({"final": Chamfer()}, {"final": 2}, {"final": Ramp([6], [0.1, 1])})
    network = NoisyNetwork(transform)
    return CompletionModule(network, loss, optimizer, cuda_graph=cuda_graph, **options)


def fit_module(module, batches=None, callbacks=(), ckpt_path=None, **options):
    """Train for three epochs of three full batches and a smaller one."""
    options = {"max_epochs": 3, "limit_val_batches": 0} | options
    trainer = make_quiet_trainer(callbacks=[SeedEachStep(0), *callbacks], **options)
    trainer.fit(module, batches or DataLoader(make_pairs(7), batch_size=2), ckpt_path=ckpt_path)
    return trainer


def assert_same_training(actual, expected, accelerator):
    """Compare exactly on the CPU. On a GPU, the order of atomic additions varies."""
    tolerance = 0 if accelerator == "cpu" else 2e-3
    assert_close(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("module_options", "trainer_options"),
    [
        ({"schedule": EPOCH_DECAY}, {"gradient_clip_val": 0.05}),
        ({"schedule": WarmupCosine(0.3), "optimizer": partial(Muon, weight_decay=0.1)}, {}),
        (
            {"optimizer": torch.optim.AdamW},
            {"gradient_clip_val": 0.001, "gradient_clip_algorithm": "value"},
        ),
    ],
)
def test_fit_with_schedules_ramp_clipping_and_last_batch_matches_eager(
    accelerator, module_options, trainer_options
):
    results = []
    for cuda_graph in (False, True):
        module = make_module(cuda_graph, **module_options)
        recorder = LossRecorder()
        trainer = fit_module(
            module, callbacks=[recorder], accelerator=accelerator, **trainer_options
        )
        optimizer_state = trainer.optimizers[0].state_dict()
        results.append((module.state_dict(), recorder.values, optimizer_state["state"]))
        assert type(optimizer_state["param_groups"][0]["lr"]) is float

    tolerance = 1e-5 if accelerator == "cpu" else 2e-3  # learning rates are rounded to float32
    assert_close(results[1], results[0], rtol=tolerance, atol=tolerance)
    assert module.captured_step.capture_count == 1
    assert module.captured_step.replay_count == 9 - STARTUP_STEP_COUNT


def test_fit_with_average_and_plateau_scheduler_matches_eager_in_one_capture(accelerator):
    schedule = partial(ReduceLROnPlateau, factor=0.5, patience=0, threshold=0.99)
    loader = DataLoader(make_pairs(8), batch_size=2)
    modules = [make_module(flag, schedule=schedule, lr=2**-7) for flag in (False, True)]
    for module in modules:
        callbacks = [SeedEachStep(0), ExponentialMovingAverage()]
        trainer = make_quiet_trainer(callbacks=callbacks, accelerator=accelerator, max_epochs=3)
        trainer.fit(module, loader, loader)

    assert_same_training(modules[1].state_dict(), modules[0].state_dict(), accelerator)
    assert modules[1].captured_step.capture_count == 1
    assert trainer.optimizers[0].param_groups[0]["lr"] == 2**-9


@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_fit_under_mixed_precision_with_clipping_matches_eager(accelerator, precision):
    results = []
    for cuda_graph in (False, True):
        # The scale grows until it overflows, so some replays must skip their update.
        scaler = torch.amp.GradScaler(accelerator, 2.0**14, growth_factor=8, growth_interval=1)
        plugin = MixedPrecision(precision, accelerator, scaler if precision == "16-mixed" else None)
        module = make_module(cuda_graph, optimizer=partial(FUSED_ADAM, lr=2**-7))
        trainer = fit_module(module, accelerator=accelerator, plugins=plugin, gradient_clip_val=0.1)
        step_count = int(trainer.optimizers[0].state_dict()["state"][0]["step"])
        results.append((module.state_dict(), step_count, scaler.get_scale()))

    assert_same_training(results[1], results[0], accelerator)
    assert step_count == 12 if precision == "bf16-mixed" else 0 < step_count < 9


def test_resumed_fit_matches_uninterrupted_fit(accelerator, tmp_path):
    make_scheduled_module = partial(make_module, optimizer=Muon, schedule=EPOCH_DECAY)
    expected = make_scheduled_module()
    fit_module(expected, accelerator=accelerator, max_epochs=4)
    trainer = fit_module(make_scheduled_module(), accelerator=accelerator, max_epochs=2)
    trainer.save_checkpoint(tmp_path / "last.ckpt")

    resumed = make_scheduled_module()
    fit_module(resumed, ckpt_path=tmp_path / "last.ckpt", accelerator=accelerator, max_epochs=4)

    assert resumed.captured_step.replay_count > 0
    assert_same_training(resumed.state_dict(), expected.state_dict(), accelerator)


def test_fit_with_changed_layer_attribute_captures_again_and_matches_eager(accelerator):
    def change_dropout(trainer, module):
        module.network.layers[4].p = 0.2 if trainer.current_epoch < 2 else 0.5

    modules = [make_module(cuda_graph, lr=2**-7) for cuda_graph in (False, True)]
    for module in modules:
        callback = LambdaCallback(on_train_epoch_start=change_dropout)
        fit_module(module, callbacks=[callback], accelerator=accelerator, max_epochs=4)

    assert modules[1].captured_step.capture_count == 2
    assert_same_training(modules[1].state_dict(), modules[0].state_dict(), accelerator)


def test_module_after_fit_can_be_copied_and_fitted_again(accelerator):
    module = make_module()
    fit_module(module, accelerator=accelerator, max_epochs=2)
    first_step = module.captured_step

    assert deepcopy(module).captured_step is None
    assert pickle.loads(pickle.dumps(module)).cuda_graph
    fit_module(module, accelerator=accelerator, max_epochs=2)
    assert module.captured_step is not first_step
    assert module.captured_step.replay_count == 6 - STARTUP_STEP_COUNT


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:TensorFloat32 tensor cores", "ignore::DeprecationWarning:torch")
def test_compiled_and_captured_fit_matches_compiled_fit():
    modules = [make_module(flag, schedule=EPOCH_DECAY, compile=True) for flag in (False, True)]
    for module in modules:
        fit_module(module, accelerator="cuda")

    assert modules[1].captured_step.replay_count == 9 - STARTUP_STEP_COUNT
    assert_same_training(modules[1].state_dict(), modules[0].state_dict(), "cuda")


def test_nonfinite_loss_in_replay_raises_with_step_and_term(accelerator):
    factor = torch.ones((), device=accelerator)

    def overflow_at_step_six(trainer, *_):
        factor.fill_(torch.nan if trainer.global_step == 6 else 1)

    module = make_module(transform=lambda points: points * factor)
    callback = LambdaCallback(on_train_batch_start=overflow_at_step_six)
    with pytest.raises(DivergenceError, match="not finite at step 6, in: final"):
        fit_module(module, callbacks=[callback], accelerator=accelerator)


def test_changing_python_value_fails_comparison(accelerator):
    offsets = []
    module = make_module(transform=lambda points: points + len(offsets))
    callback = LambdaCallback(on_train_batch_start=lambda *_: offsets.append(None))
    with pytest.raises(InputError, match="a replay differs from an eager step in the loss, by"):
        fit_module(module, callbacks=[callback], accelerator=accelerator)


def test_host_random_numbers_raise(accelerator):
    module = make_module(transform=lambda points: points + (random.random() > 2))
    with pytest.raises(InputError, match="would freeze the random numbers"):
        fit_module(module, accelerator=accelerator)


# Only emulated: a failed capture leaves the CUDA generator unusable for the later tests.
@pytest.mark.usefixtures("emulated_graphs")
def test_synchronization_raises_with_source_line():
    module = make_module(transform=lambda points: points / points.max().item())
    with pytest.raises(InputError, match=r"cannot capture .*\.py:\d+: operation not permitted"):
        fit_module(module)


@pytest.mark.usefixtures("emulated_graphs")
def test_varying_shapes_raise_with_entry_name():
    batches = [(torch.rand(2, 8, 3), torch.rand(2, 8 + index, 3)) for index in range(30)]
    with pytest.raises(InputError, match=r"batch.complete changed from \(\(2, 28, 3\)"):
        fit_module(make_module(), DataLoader(batches, batch_size=None))
