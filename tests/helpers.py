"""Overrides for tiny runs, and builders of modules and clouds, for all tests."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import torch

from pointmend.experiments.builders import instantiate_module
from pointmend.experiments.config.composition import compose
from pointmend.experiments.config.groups import list_group_options
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.synthetic import generate_shape

TRAINABLE_MODELS = [model for model in list_group_options("model") if model != "retrieval"]
# A complete training run in about a second.
TINY_DATA = (
    "data.train_shapes=16",
    "data.val_shapes=8",
    "data.test_shapes=13",
    "data.complete_points=512",
    "hardware=cpu",
    "trainer.enable_progress_bar=false",
)
TINY_RUN = ("size=small", "model.input_points=64", "data.target_points=256", *TINY_DATA)

# With size=small: every kind of block, but few repeats of it and few points. For tests of a
# network's structure, whose cost grows with its depth. Other models run at size=small.
_SFA = "levels=2 known_branches=2 missing_branches=2 input_points=64"
_SNOWFLAKE = "input_points=64 centres=[32,16] start_points=32 factors=[1,2,2] code_width=32"
_POINTR = "input_points=64 sampled=32 centres=16 queries=24 width=24 code_width=32"
_MEND = (
    "input_points=128 output_points=512 surface_points=64 encoded_points=48 known_tokens=24 "
    "missing_tokens=24 rounds=[1,1] width=32 patch_width=16"
)
_MINIMAL_ARGUMENTS = {
    "adapointr": f"{_POINTR} patch_points=4",
    "mend": _MEND,
    "mend_solid": _MEND,
    "pointr": _POINTR,
    "seedformer": _SNOWFLAKE,
    "sfa_glfa": _SFA,
    "sfa_plain": _SFA,
    "sfa_rfa": _SFA,
    "snowflakenet": f"{_SNOWFLAKE} seeds=16",
    "symmcompletion": "input_points=64 key_points=16 factors=[2,2]",
    "vepcn": (
        "input_points=128 output_points=112 grid_size=8 grid_widths=[[3,5],[4,6],[4,7]] "
        "edge_widths=[4,5,6] edge_blocks=1 edge_feature_widths=[4,5,6] code_width=9 "
        "encoder_widths=[[4,4,5],[5,6],[8]] refinement_widths=[7,6,8] head_widths=[8,4]"
    ),
}


@cache
def _compose_config(*overrides):
    return compose("train", overrides)


def build_module(model, *overrides):
    """Build a module as ``pointmend.build_module`` does, and cache the slow config composition."""
    return instantiate_module(_compose_config(f"model={model}", *overrides))


def list_minimal_overrides(model):
    """List overrides that shrink ``size=small`` of a model, and keep every kind of its blocks."""
    return [f"model.{argument}" for argument in _MINIMAL_ARGUMENTS.get(model, "").split()]


def build_minimal_module(model, *overrides):
    """Build the smallest version of a model that still has every kind of its blocks."""
    return build_module(model, "size=small", *list_minimal_overrides(model), *overrides)


@cache
def _generate_chair(index):
    return generate_shape("chair", index)


def sample_chair_clouds(batch_size, point_count, seed=0):
    """Sample the surfaces of generated chairs, as ``(batch_size, point_count, 3)``."""
    rng = np.random.default_rng(seed)
    chairs = [_generate_chair(index) for index in range(batch_size)]
    return torch.from_numpy(np.stack([sample_surface(chair, point_count, rng) for chair in chairs]))


def perturb_parameters(network):
    """Add noise in place, so that no bias is 0 and no transform the identity, and return it."""
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(0.01 * torch.randn_like(parameter))
    return network


def _compute_gradients(network, loss):
    parameters = {name: value for name, value in network.named_parameters() if value.requires_grad}
    gradients = torch.autograd.grad(loss, list(parameters.values()))
    return dict(zip(parameters, gradients, strict=True))


def assert_same_gradients(network, loss, expected_loss):
    """Assert that two losses give every trainable parameter the same gradient, in float64."""
    actual = _compute_gradients(network, loss)
    expected = _compute_gradients(network, expected_loss)
    scale = max(gradient.abs().max().item() for gradient in expected.values())
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=1e-9 * scale)


def run_training_forward(network, partial, target):
    """Call ``training_forward`` without ``as_batch``, which would round float64 clouds."""
    batch = SimpleNamespace(partial=partial, complete=target, target_lengths=None, extras={})
    return network.training_forward(batch)
