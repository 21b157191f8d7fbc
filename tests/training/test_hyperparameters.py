"""What a checkpoint stores of a module's arguments, and how they are restored."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader

import pointmend
from pointmend import networks, ops
from pointmend.errors import InputError
from pointmend.inference import export
from pointmend.networks import Completion
from pointmend.training import CompletionModule
from tests.helpers import build_module
from tests.training.toy import OWN_TRAINER, make_quiet_trainer
from tests.training.user_code import (
    PAIRS,
    SCANS,
    StandardDeviationTerm,
    TranslationNetwork,
    fit_module,
    make_tiny_data,
)

pytestmark = OWN_TRAINER


@pytest.fixture
def save_checkpoint(tmp_path):
    """A function that trains a module as ``fit_module`` does, and returns its checkpoint's path."""

    def fit_and_save(module, data=None, **options):
        fit_module(module, data, tmp_path / "module.ckpt", **options)
        return tmp_path / "module.ckpt"

    return fit_and_save


@pytest.mark.parametrize("model", ["pcn", "mend"])
@pytest.mark.slow
def test_load_from_checkpoint_restores_loss_optimizer_and_schedule(save_checkpoint, model):
    module = build_module(model, "size=small", "model.input_points=32", "optim.lr=0.002")
    path = save_checkpoint(module, make_tiny_data(), max_steps=2)

    restored = CompletionModule.load_from_checkpoint(path)

    assert restored.hparams == module.hparams
    assert restored.hparams["lr"] == 0.002
    assert restored.loss.weights == module.loss.weights
    assert restored.loss.ramps == module.loss.ramps
    for continued_module in (module, restored):
        torch.manual_seed(1)
        fit_module(continued_module, make_tiny_data(), max_steps=2)
    assert_close(restored.state_dict(), module.state_dict(), atol=0, rtol=0)


def test_load_from_checkpoint_restores_custom_term_and_partial_optimizer(save_checkpoint):
    factory = partial(torch.optim.SGD, lr=0.5, momentum=0.3)
    path = save_checkpoint(
        CompletionModule(TranslationNetwork(), StandardDeviationTerm(3), factory)
    )

    restored = CompletionModule.load_from_checkpoint(path, map_location="cpu")

    optimizer = restored.make_optimizer(restored.parameters())
    assert type(optimizer) is torch.optim.SGD
    assert optimizer.defaults["momentum"] == 0.3
    assert restored.loss.terms["final"].power == 3


def test_load_from_checkpoint_needs_loss_function_only_for_training(save_checkpoint):
    def compute_loss(points, target):
        return ops.chamfer(points, target, "l2")

    path = save_checkpoint(CompletionModule(TranslationNetwork(), compute_loss))
    restored = CompletionModule.load_from_checkpoint(path)

    (scores,) = make_quiet_trainer().test(restored, DataLoader(PAIRS, 2), verbose=False)
    assert scores["test/cd_l1"] > 0
    with pytest.raises(InputError, match="pass loss= to load_from_checkpoint"):
        fit_module(restored)
    fit_module(CompletionModule.load_from_checkpoint(path, loss=compute_loss))


def test_load_from_checkpoint_restores_arguments_of_subclass(save_checkpoint):
    class OffsetModule(CompletionModule):
        def __init__(self, offset, **options):
            super().__init__(TranslationNetwork([offset] * 3), **options)
            self.save_hyperparameters("offset")

    module = OffsetModule(0.5, loss=StandardDeviationTerm(2))

    restored = OffsetModule.load_from_checkpoint(save_checkpoint(module))

    assert restored.network.initial_offset == [0.5] * 3
    assert restored.loss.terms["final"].power == 2
    assert torch.equal(restored.network.offset, module.network.offset)


def test_load_from_checkpoint_of_unregistered_network_needs_network_argument(save_checkpoint):
    module = CompletionModule(nn.Linear(3, 3))
    path = save_checkpoint(module)

    with pytest.raises(InputError, match="register_network"):
        CompletionModule.load_from_checkpoint(path)
    restored = CompletionModule.load_from_checkpoint(path, network=nn.Linear(3, 3))

    assert_close(restored.state_dict(), module.state_dict())


def test_registered_plain_module_is_loaded_and_built_by_name(save_checkpoint):
    @pointmend.register_network("plain")
    class PlainModule(nn.Sequential):
        def __init__(self, width):
            super().__init__(nn.Linear(3, width), nn.Linear(width, 3))

    module = CompletionModule(PlainModule(5))

    loaded = pointmend.load(save_checkpoint(module)).network

    assert_close(loaded.predict(SCANS), module.network(SCANS))
    assert loaded.input_points == 16
    assert "plain" in pointmend.list_models()
    assert pointmend.build_module("plain", "model.width=7").network[0].out_features == 7


def test_load_does_not_confuse_user_class_with_built_in_class_of_same_name(save_checkpoint):
    class PCN(networks.PCN):
        def forward(self, partial):
            return Completion(2 * super().forward(partial).points)

    path = save_checkpoint(CompletionModule(PCN(16, [4], [4], [4], 4, [4], 2)), max_steps=1)

    with pytest.raises(InputError, match="'PCN' is not registered"):
        pointmend.load(path)
    with pytest.raises(InputError, match=r"'pcn' is taken by pointmend\.PCN"):
        pointmend.register_network("pcn")(PCN)
    pointmend.register_network("doubled")(PCN)
    assert type(pointmend.load(path).network) is PCN


@pytest.mark.parametrize("offset", [torch.ones(3).double(), np.ones(3, np.int16), (1, 1, 1)])
def test_load_restores_type_of_network_argument(save_checkpoint, tmp_path, offset):
    checkpoint_path = save_checkpoint(
        CompletionModule(TranslationNetwork(offset, path=Path("a/b")))
    )
    export(checkpoint_path, tmp_path / "model.safetensors")

    for path in (checkpoint_path, tmp_path / "model.safetensors"):
        restored_offset = pointmend.load(path).network.initial_offset
        assert type(restored_offset) is type(offset)
        assert_close(restored_offset, offset)


@pytest.mark.parametrize("argument", [nn.ReLU(), [torch.tanh], TranslationNetwork()])
def test_fit_with_unserializable_network_argument_raises_before_first_step(argument):
    module = CompletionModule(TranslationNetwork(activation=argument))
    with pytest.raises(InputError, match="cannot store its argument activation"):
        fit_module(module)
    assert not module.network.offset.any()


def test_load_with_unregistered_class_in_arguments_raises(save_checkpoint):
    path = save_checkpoint(CompletionModule(TranslationNetwork()))
    checkpoint = torch.load(path, weights_only=True)
    constructor_call = {"__object__": "pathlib.Path", "arguments": {}}
    checkpoint["pointmend"]["arguments"]["initial_offset"] = constructor_call
    torch.save(checkpoint, path)

    with pytest.raises(InputError, match=r"pathlib\.Path is not defined here"):
        pointmend.load(path)
