"""Each config key of a VE-PCN ablation changes the component that it names."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from pointmend import ops
from pointmend.experiments.config.composition import compose
from pointmend.geometry import detect_edges
from pointmend.losses import Comparison
from pointmend.networks.vepcn.grid_transform import voxelize_binary
from tests.networks.helpers import STEP_PARTIAL, STEP_TARGET, record_inputs, run_training_step

pytestmark = pytest.mark.slow


def record_finest_skip_inputs(network):
    """Return the volumes that the last refinement cell concatenates: P_f^0 and any edge map."""
    _, skip_inputs = record_inputs(network.refinement, network, STEP_PARTIAL)
    return skip_inputs[-1]


@pytest.mark.parametrize(
    ("source", "edge_terms"),
    [
        ("generated", {"edge_chamfer", "edge_occupancy", "edge_density", "edge_locality"}),
        ("pcn", {"edge_chamfer"}),
        ("detected", set()),
        ("none", set()),
    ],
)
def test_edge_source_sets_loss_terms_and_edge_map(source, edge_terms):
    module, completion, terms = run_training_step("vepcn", f"model.edges={source}")
    network = module.network

    assert {name for name in terms if name.startswith("edge")} == edge_terms
    assert bool(network.labellers) == bool(edge_terms)
    skip_inputs = record_finest_skip_inputs(network)
    assert len(skip_inputs) == (1 if source == "none" else 2)
    if source in ("detected", "pcn"):
        edge_points = completion.stages["detected edges" if source == "detected" else "edges"]
        _, edge_map = skip_inputs
        assert torch.equal(edge_map, voxelize_binary(edge_points, edge_map.shape[2]))
    if source == "detected":
        label_config = compose("train", ["model=vepcn"]).data.edges  # the detector follows it
        is_edge = detect_edges(STEP_PARTIAL, label_config.k, label_config.ratio)
        expected_points = STEP_PARTIAL[0][is_edge[0]]
        assert torch.equal(edge_points[0].unique(dim=0), expected_points.unique(dim=0))


@pytest.mark.parametrize("edges", ["generated", "none"])
@pytest.mark.parametrize("grid", ["gridding", "binary"])
def test_single_scale_grid_has_one_channel_and_no_middle_levels(grid, edges):
    step = run_training_step("vepcn", f"model.grid={grid}", f"model.edges={edges}")
    grids = step.module.network.grid(STEP_PARTIAL)
    finest = grids.finest.to_dense()
    assert all(volume is None for volume in grids.coarser[:-1])
    assert finest.shape[1] == 1
    assert (finest.unique().tolist() == [0, 1]) == (grid == "binary")


def test_output_points_sets_training_output_size():
    completion = run_training_step("vepcn", "model.output_points=4096").completion
    assert completion.points.shape[1] == 4096


@pytest.mark.parametrize(
    ("data", "output_points", "loss_weights"),
    [
        ("generated", 2048, [1e4, 300, 100, 1e10, 0.3, 1e4, 100, 1e10, 0.3]),
        ("pcn", 16384, [1e6, 0, 1000, 1e11, 0, 1e6, 1000, 1e11, 0]),
    ],
)
def test_dataset_sets_output_size_and_loss_weights(data, output_points, loss_weights):
    config = compose("train", ["model=vepcn", f"data={data}"])
    assert config.model.output_points == output_points
    assert list(config.loss.weights.values()) == loss_weights


def test_paper_experiment_uses_equations_of_paper_and_binary_edges():
    module, completion, terms = run_training_step("vepcn", "experiment=vepcn_paper")

    chamfer = ops.chamfer(completion.points, STEP_TARGET, "l2")  # Equation 1
    assert_close(terms["chamfer"], chamfer.mean())
    sharp = sum(  # Equation 2
        distances.norm(5, dim=1) / distances.shape[1]
        for distances in ops.nearest_distances(completion.points, STEP_TARGET)
    )
    assert_close(terms["sharp"], sharp.mean())
    occupied = (Comparison(completion, STEP_TARGET).target_density("final") > 0).float()
    logits = completion.cells["final"].occupancy
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, occupied)  # Equation 3
    assert_close(terms["occupancy"], cross_entropy)
    _, edge_map = record_finest_skip_inputs(module.network)
    assert_close(edge_map, edge_map.round())
