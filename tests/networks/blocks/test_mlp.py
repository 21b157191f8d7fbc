import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pointmend.networks.blocks import BatchNorm, Linear, PointMLP
from tests.helpers import perturb_parameters


@pytest.mark.parametrize("training", [True, False])
def test_max_pooled_with_batch_norm_matches_values_gradients_and_statistics(training):
    mlp = perturb_parameters(PointMLP([3, 8, 20], norm=BatchNorm)).double().train(training)
    mlp.norms[-1].weight.data[::2] *= -1  # in these channels, the minimum becomes the maximum
    reference_mlp = copy.deepcopy(mlp)
    features = torch.randn(3, 50, 3).double() + 2

    actual = mlp.max_pooled(features)
    expected = reference_mlp(features).amax(1)

    assert_close(actual, expected)
    assert_close(mlp.state_dict(), reference_mlp.state_dict())
    assert_close(
        torch.autograd.grad(actual.square().sum(), list(mlp.parameters())),
        torch.autograd.grad(expected.square().sum(), list(reference_mlp.parameters())),
    )


@pytest.mark.parametrize(
    "build_replacement", [nn.Identity, lambda: Linear(6, 6, bias=False), lambda: nn.Linear(6, 6)]
)
@pytest.mark.parametrize("layer_index", [0, 1])
def test_max_pooled_with_replaced_layer_calls_replacement(build_replacement, layer_index):
    mlp = PointMLP([6, 6, 6])
    mlp.layers[layer_index] = build_replacement()
    features = torch.randn(2, 9, 4)
    global_feature = torch.randn(2, 1, 2)

    concatenated = torch.cat([features, global_feature.expand(-1, 9, -1)], dim=-1)
    expected = mlp.layers[1](mlp.layers[0](concatenated).relu()).relu().amax(1)

    assert_close(mlp.max_pooled(features, global_feature), expected)


def test_max_pooled_with_hook_on_mlp_applies_hook():
    mlp = PointMLP([3, 4, 5], output="linear")
    features = torch.randn(2, 9, 3)
    unhooked = mlp.max_pooled(features)
    with mlp.register_forward_hook(lambda _module, _inputs, output: output + 1):
        assert_close(mlp.max_pooled(features), unhooked + 1)


def test_max_pooled_with_patched_forward_calls_patch():
    mlp = PointMLP([3, 4, 5], output="linear")
    features = torch.randn(2, 9, 3)
    unpatched = mlp.max_pooled(features)
    original_forward = mlp.layers[1].forward
    mlp.layers[1].forward = lambda hidden: original_forward(hidden) + 2
    assert_close(mlp.max_pooled(features), unpatched + 2)
