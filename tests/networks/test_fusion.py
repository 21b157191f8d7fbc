"""Hooks, pruning, parametrizations and wrappers reach every layer of every model."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.testing import assert_close

from pointmend.networks import PCN, set_fused
from pointmend.networks.blocks import chunking
from pointmend.networks.sfa.selection import Selection
from pointmend.networks.vepcn.grid_transform import SingleScaleVoxelizer
from tests.helpers import assert_same_gradients, sample_chair_clouds
from tests.networks.helpers import (
    VARIANTS,
    build_minimal_network,
    compute_flat_outputs,
    flatten_tensors,
    record_calls,
    run_network,
)

pytestmark = pytest.mark.slow


@pytest.fixture(params=[*VARIANTS, "classifier"])
def network(request):
    return build_minimal_network(request.param)


@pytest.fixture(scope="module")
def partial():
    return sample_chair_clouds(2, 48).double()


def find_leaf_layers(network):
    """Return the modules that have parameters and no children, by name."""
    return {
        name: layer
        for name, layer in network.named_modules()
        if list(layer.parameters()) and not list(layer.children())
        if not isinstance(layer, SingleScaleVoxelizer)  # its parameter is a constant volume
    }


def is_trainable(layer):
    return next(layer.parameters()).requires_grad


def perturb_weight(layer):
    """Imitate an optimizer step on the parameters behind ``layer.weight``."""
    for name, parameter in layer.named_parameters():
        if "weight" in name:
            parameter.data.mul_(1 + 0.1 * torch.randn_like(parameter))


class Adapter(nn.Module):
    """Replaces a layer as LoRA's wrappers do, and exposes none of its attributes."""

    def __init__(self, base):
        super().__init__()
        self.base = base
        self.gain = nn.Parameter(torch.zeros((), dtype=torch.float64))

    def forward(self, *inputs):
        output = self.base(*inputs)
        return output + self.gain * (50 * output).cos()


class HalveWeight(nn.Module):
    def forward(self, weight):
        return weight / 2


@pytest.mark.parametrize("training", [True, False])
def test_unfused_path_matches_fused_values_gradients_and_statistics(network, partial, training):
    unfused_network = copy.deepcopy(network.train(training))
    fused = compute_flat_outputs(network, partial)
    with set_fused(False):
        unfused = compute_flat_outputs(unfused_network, partial)
        assert_close(unfused_network.state_dict(), network.state_dict())
        assert_close(unfused, fused, rtol=1e-9, atol=1e-9)
        if training:
            unfused_loss = compute_flat_outputs(network, partial).sin().sum()
            assert_same_gradients(network, unfused_loss, fused.sin().sum())


@torch.no_grad()
def test_forward_hook_on_any_layer_receives_full_input_and_output(network, partial, monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_ELEMENTS", 8000)  # so that fused paths split their rows
    layers = find_leaf_layers(network)
    with set_fused(False), record_calls(layers) as expected:
        compute_flat_outputs(network, partial)
    assert set(expected) == set(layers)

    for name, layer in layers.items():
        with record_calls({name: layer}) as actual:
            compute_flat_outputs(network, partial)
        for call, expected_call in zip(actual[name], expected[name], strict=True):
            assert_close(call.inputs[0], expected_call.inputs[0], msg=name)
            assert_close(call.output, expected_call.output, msg=name)
            assert_close(call.output_copy, expected_call.output_copy, msg=name)
            assert torch.equal(call.output, call.output_copy), f"{name}'s output was overwritten"


def test_hooked_pcn_layers_receive_concatenated_inputs(partial):
    network = PCN(48, (8, 10), (12, 14), (16,), 20, (22,), 2).double()
    with record_calls(find_leaf_layers(network)) as calls:
        network(partial)
    input_shapes = [[tuple(call.inputs[0].shape) for call in layer] for layer in calls.values()]
    assert input_shapes == [
        *([(2, 48, width)] for width in (3, 8, 20, 12)),
        *([(2, width)] for width in (14, 16)),
        *([(2, 20, 4, width)] for width in (2 + 3 + 14, 22)),
    ]


@pytest.mark.parametrize("fused", [True, False])
def test_wrapper_around_any_layer_affects_output(network, partial, fused):
    for block in network.modules():
        if isinstance(block, Selection):  # so that its ReLU cannot tie every score at 0
            block.score.get_layer(-1).bias.data += 100
    expected = compute_flat_outputs(network, partial)
    layers = find_leaf_layers(network)
    # A frozen score only ranks points, so no gradient reaches it.
    frozen_names = [name for name, layer in layers.items() if not is_trainable(layer)]
    for name, layer in layers.items():
        network.set_submodule(name, Adapter(layer))
    gains = {name: network.get_submodule(name).gain for name in layers}

    with set_fused(fused):
        actual = compute_flat_outputs(network, partial)
        assert_close(actual, expected)
        actual.sin().sum().backward()
        assert [name for name, gain in gains.items() if not gain.grad] == frozen_names
        for name in (*frozen_names, next(iter(layers))):
            is_unchanged = []
            for gain in (5, -5):  # at least one of them changes a ranking
                gains[name].data.fill_(gain)
                is_unchanged.append(compute_flat_outputs(network, partial).allclose(expected))
            assert not all(is_unchanged), name
            gains[name].data.zero_()


@pytest.mark.parametrize("method", ["prune", "parametrize"])
def test_pruned_or_parametrized_weights_apply_after_each_step(network, partial, method):
    reference_network = copy.deepcopy(network)
    layers = {
        name: layer for name, layer in find_leaf_layers(network).items() if hasattr(layer, "weight")
    }
    for layer in layers.values():
        if method == "prune":
            prune.l1_unstructured(layer, "weight", 0.3)
        else:
            parametrize.register_parametrization(layer, "weight", HalveWeight())

    for _ in range(2):  # a pruned weight is stale after a step, until its layer is called
        for name, layer in layers.items():
            weight = layer.weight_orig * layer.weight_mask if method == "prune" else layer.weight
            reference_network.get_submodule(name).weight.data.copy_(weight)
        actual = compute_flat_outputs(network, partial)
        assert_close(actual, compute_flat_outputs(reference_network, partial))
        actual.sum().backward()
        for layer in layers.values():
            perturb_weight(layer)


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
def test_backward_hook_fires_on_every_trainable_layer(network, partial):
    layers = {
        name: layer for name, layer in find_leaf_layers(network).items() if is_trainable(layer)
    }
    fired_names = set()
    for name, layer in layers.items():
        layer.register_full_backward_pre_hook(lambda *_, name=name: fired_names.add(name))
    compute_flat_outputs(network, partial).sum().backward()
    assert fired_names == set(layers)


def test_unfused_path_under_autocast_gives_finite_gradients(network, partial):
    with set_fused(False), torch.autocast("cpu", torch.bfloat16):
        output = run_network(network.float(), partial.float())
    assert isinstance(output, torch.Tensor) or output.points.dtype == torch.float32
    torch.cat(flatten_tensors(output)).sum().backward()
    for parameter in network.parameters():
        assert not parameter.requires_grad or parameter.grad.isfinite().all()


def test_global_hook_with_fusion_disabled_sees_every_layer(network, partial):
    called_layers = set()
    hook = nn.modules.module.register_module_forward_hook(
        lambda layer, *_: called_layers.add(layer)
    )
    with hook, set_fused(False):
        run_network(network, partial)
    assert called_layers >= set(find_leaf_layers(network).values())


def test_compiled_network_follows_set_fused_and_replaced_layer(partial):
    network = build_minimal_network("pcn")
    amax_counts = []

    def count_amax_nodes(graph_module, _example_inputs):
        amax_counts.append(str(graph_module.graph).count("amax"))
        return graph_module

    torch.compiler.reset()
    compiled = torch.compile(network, fullgraph=True, backend=count_amax_nodes)
    expected = compiled(partial).points
    with set_fused(False):
        assert_close(compiled(partial).points, expected)
    assert amax_counts == [0, 1]  # the fused path pools inside its last layer

    adapter = Adapter(network.folding.mlp.layers[0])
    adapter.gain.data.fill_(1)
    network.folding.mlp.layers[0] = adapter
    assert_close(compiled(partial).points, network(partial).points)
    assert not torch.allclose(compiled(partial).points, expected)
