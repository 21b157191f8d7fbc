import copy

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from pointmend.errors import InputError
from pointmend.networks import VEPCN
from tests.helpers import (
    assert_same_gradients,
    build_module,
    perturb_parameters,
    sample_chair_clouds,
)
from tests.networks.helpers import compute_relative_error, count_parameters, record_calls
from tests.reference import vepcn as reference

pytestmark = pytest.mark.slow

NARROW_GRID_SIZE = 16
NARROW_OVERRIDES = (
    f"model.grid_size={NARROW_GRID_SIZE}",
    "model.grid_widths=[[3,5],[4,6],[4,6],[4,7]]",
    "model.edge_widths=[4,5,6]",
    "model.edge_feature_widths=[4,5,6]",
    "model.encoder_widths=[[4,4,5],[5,6],[6,7],[8]]",
    "model.code_width=9",
    "model.refinement_widths=[7,6,5,8]",
)


def build_narrow_module(*overrides):
    return build_module("vepcn", *NARROW_OVERRIDES, *overrides)


class OperatorRecorder(TorchDispatchMode):
    """Records the name of every dispatched operator."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.append(function.name())
        return function(*args, **kwargs or {})


def test_vepcn_with_defaults_has_published_size():
    network = VEPCN().eval()
    assert count_parameters(network) == 35_001_040
    assert network.refinement.style.out_features == 2368
    with torch.no_grad():
        completion = network(sample_chair_clouds(1, 2048))
    assert completion.points.shape == completion.stages["edges"].shape == (1, 2048, 3)


@pytest.mark.parametrize("point_count", [300, 900], ids=["sparse_convolution", "dense_convolution"])
def test_vepcn_matches_reference_values_and_gradients(point_count):
    module = perturb_parameters(build_narrow_module(f"model.output_points={point_count}").double())
    partial = sample_chair_clouds(3, 256, seed=256).double()
    partial[:, 200:] = partial[:, :56]  # small scans are padded with repeats
    target = sample_chair_clouds(3, 400, seed=400).double()
    edge_target = sample_chair_clouds(3, 100, seed=100).double()

    torch.manual_seed(1)
    completion = module(partial)
    torch.manual_seed(1)
    expected_edges, expected_shape = reference.run_vepcn(module.network, partial)

    for stage, expected in (("edges", expected_edges), ("final", expected_shape)):
        cells = completion.cells[stage]
        actual = (completion.stage(stage), cells.density, cells.occupancy, cells.offsets)
        assert_close(actual, expected)
    loss = module.loss(completion, target, labels={"edges": edge_target}).total
    shape_loss = reference.compute_loss(expected_shape, target, NARROW_GRID_SIZE, True)
    edge_loss = reference.compute_loss(expected_edges, edge_target, NARROW_GRID_SIZE, False)
    assert_close(loss, shape_loss + edge_loss)
    assert_same_gradients(module.network, loss, shape_loss + edge_loss)


def test_vepcn_in_float32_matches_float64_values_and_gradients():
    network = VEPCN(
        output_points=256,
        grid_widths=[[4, 8]] * 3,
        edge_widths=[4, 4, 4],
        edge_blocks=1,
        edge_feature_widths=[8, 8],
        encoder_widths=[[8, 8], [8], [8]],
        code_width=8,
        refinement_widths=[8, 8, 8],
    )
    partial = sample_chair_clouds(4, 512)

    def compute_logits_and_gradient(dtype):
        cast_network = copy.deepcopy(network).to(dtype)
        heads = {"edges": cast_network.edges.generator.head, "shape": cast_network.generator.head}
        with record_calls(heads) as calls:
            cast_network(partial.to(dtype))
        logits = torch.cat([calls[name][0].output for name in heads])
        functional.softplus(logits).mean().backward()
        gradients = [parameter.grad for parameter in cast_network.parameters()]
        return logits, torch.cat([grad.flatten() for grad in gradients if grad is not None])

    logits, gradient = compute_logits_and_gradient(torch.float32)
    expected_logits, expected_gradient = compute_logits_and_gradient(torch.float64)

    assert compute_relative_error(logits, expected_logits) < 1e-4
    assert compute_relative_error(gradient, expected_gradient) < 0.007


@pytest.mark.parametrize("sampling", ["seeded", "largest_remainder"])
@pytest.mark.parametrize("point_count", [1, 777, 20_000])
def test_predict_with_any_point_count_matches_forward(point_count, sampling):
    network = build_narrow_module(f"model.sampling={sampling}").network.eval()
    partial = sample_chair_clouds(2, 100)
    predicted = network.predict(partial, point_count)
    assert predicted.shape == (2, point_count, 3)
    assert torch.equal(predicted, network(partial, point_count).points)


@pytest.mark.parametrize("grid", ["multiscale", "gridding", "binary"])
def test_vepcn_clamps_points_outside_grid(grid):
    module = build_narrow_module(f"model.grid={grid}").eval()
    partial = sample_chair_clouds(2, 200) * 3
    partial[0, 0] = torch.inf
    completion = module(partial)
    assert torch.equal(completion.points, module(partial.clamp(-0.5, 0.5)).points)
    assert module.loss(completion, sample_chair_clouds(2, 200) * 3).total.isfinite()


def test_training_step_has_no_batch_loop_or_host_synchronization():
    """Meta tensors have no values, so any read by the host would raise."""
    module = build_narrow_module().to("meta")

    def record_operators(batch_size):
        partial = torch.empty(batch_size, 256, 3, device="meta")
        target = torch.empty(batch_size, 300, 3, device="meta")
        edge_target = torch.empty(batch_size, 100, 3, device="meta")
        with OperatorRecorder() as recorder:
            module.loss(module(partial), target, labels={"edges": edge_target}).total.backward()
        module.zero_grad()
        return recorder.names

    operators = record_operators(batch_size=2)
    assert record_operators(batch_size=5) == operators
    assert operators.count("pointmend::nearest_both_ways") == 2
    assert operators.count("pointmend::farthest_point_sample") == 1


@pytest.mark.parametrize(
    "arguments",
    [{"grid_size": 40}, {"grid_size": 16}, {"edges": "off"}, {"refinement_widths": [8, 8]}],
)
def test_vepcn_with_invalid_argument_names_it(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        VEPCN(**arguments)
