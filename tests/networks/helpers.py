"""Helpers for the tests of networks."""

import copy
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.testing import assert_close

from pointmend.networks.classifier import PointNetClassifier
from tests.helpers import (
    TRAINABLE_MODELS,
    assert_same_gradients,
    build_minimal_module,
    build_module,
    perturb_parameters,
    run_training_forward,
    sample_chair_clouds,
)

# Overrides that reach each of VE-PCN's fused paths.
VEPCN_VARIANTS = {
    "vepcn": ("model.output_points=37",),
    "vepcn_dense": ("model.output_points=112", "model.paper_encoder=true"),
    "vepcn_binary": ("model.output_points=37", "model.grid=binary"),
}
VARIANTS = sorted({*TRAINABLE_MODELS, *VEPCN_VARIANTS})


def build_minimal_network(variant):
    """Build one of ``VARIANTS``, or ``"classifier"``, with perturbed float64 weights."""
    if variant == "classifier":
        network = PointNetClassifier(5, (8, 16), (8, 6))
    elif variant in VEPCN_VARIANTS:
        network = build_minimal_module("vepcn", *VEPCN_VARIANTS[variant]).network
    else:
        network = build_minimal_module(variant).network
    return perturb_parameters(network).double()


def count_parameters(module):
    """Return the number of scalar parameters."""
    return sum(parameter.numel() for parameter in module.parameters())


def compute_relative_error(actual, expected):
    """Return the norm of the difference, relative to the norm of ``expected``."""
    return ((actual.double() - expected).norm() / expected.norm()).item()


def sample_padded_scans():
    """Return two float64 scans of 200 points, of which the first ends in 50 rows of zeros."""
    scans = sample_chair_clouds(2, 200).double()
    scans[0, 150:] = 0
    return scans


def run_network(network, scans):
    """Run a training step's forward pass in training mode, because some layers serve only it."""
    if network.training and hasattr(network, "training_forward"):
        return run_training_forward(network, scans, scans)
    return network(scans)


def flatten_tensors(value):
    """Return the floating-point tensors in a nested structure, each flattened."""
    if isinstance(value, torch.Tensor):
        return [value.flatten()] if value.is_floating_point() else []
    if hasattr(value, "__dict__"):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    items = value if isinstance(value, list | tuple) else []
    return [tensor for item in items for tensor in flatten_tensors(item)]


def compute_flat_outputs(network, scans):
    """Return all outputs of the network as one vector, with the same random seed on each call."""
    torch.manual_seed(1)
    return torch.cat(flatten_tensors(run_network(network, scans)))


class ModuleCall(NamedTuple):
    """The positional inputs and the output of one call to a module."""

    inputs: tuple
    output: Any
    output_copy: torch.Tensor | None  # made at the call, if the output is a tensor


@contextmanager
def record_calls(modules):
    """Yield a list of ``ModuleCall`` for each name in ``modules``, filled by forward hooks.

    A hook on a layer makes the block around that layer take its unfused path.
    """
    calls = defaultdict(list)

    def record_call(name, _module, inputs, output):
        output_copy = output.clone() if isinstance(output, torch.Tensor) else None
        calls[name].append(ModuleCall(inputs, output, output_copy))

    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.enter_context(module.register_forward_hook(partial(record_call, name)))
        yield calls


def record_inputs(module, network, scans):
    """Run ``network`` on ``scans``, and return the positional inputs of its submodule."""
    with record_calls({"module": module}) as calls:
        network(scans)
    return calls["module"][0].inputs


class TrainingStep(NamedTuple):
    """A training module, with its output and its loss terms after one backward pass."""

    module: Any
    completion: Any
    terms: dict


STEP_PARTIAL = sample_chair_clouds(2, 256)
STEP_TARGET = sample_chair_clouds(2, 600, seed=1)


def run_training_step(model, *overrides):
    """Run one step at ``size=small``, and check that it gives every gradient that DDP awaits."""
    torch.manual_seed(0)
    module = perturb_parameters(build_module(model, "size=small", *overrides))
    completion = module(STEP_PARTIAL)
    total, terms = module.loss(completion, STEP_TARGET)
    total.backward()
    unused_parameters = [
        name
        for name, parameter in module.named_parameters()
        if parameter.requires_grad and parameter.grad is None
    ]
    assert not unused_parameters
    return TrainingStep(module, completion, terms)


def assert_stages_match_reference(model, training, run_reference, compute_reference_loss):
    """Compare the stages, running statistics, loss and gradients with a reference."""
    module = perturb_parameters(build_module(model, "size=small", "model.scale=1")).double()
    network = module.network.train(training)
    scans = sample_padded_scans()
    target = sample_chair_clouds(2, 600, seed=1).double()
    reference_network = copy.deepcopy(network)

    completion = network(scans)
    expected_clouds = run_reference(reference_network, scans)

    stages = [cloud for name, cloud in completion.stages.items() if name != "p0"]
    assert_close([*stages, completion.points], expected_clouds)
    assert_close(list_float_buffers(network), list_float_buffers(reference_network))
    loss = module.loss(completion, target).total
    expected_loss = compute_reference_loss(run_reference(network, scans), target)
    assert_close(loss, expected_loss)
    assert_same_gradients(network, loss, expected_loss)


def list_float_buffers(module):
    """Return the running statistics and the other floating-point buffers."""
    return [buffer for buffer in module.buffers() if buffer.is_floating_point()]


def assert_scale_multiplies_input(network, scans):
    """Check that a network with ``scale=2`` equals one with ``scale=1`` on doubled clouds."""
    assert network.scale == 2
    unscaled_network = copy.deepcopy(network.eval())
    unscaled_network.scale = 1
    actual = network(scans)
    expected = unscaled_network(2 * scans)
    for stage in (*actual.stages, "final"):
        assert_close(2 * actual.stage(stage), expected.stage(stage))
