import pytest
import torch
from torch.testing import assert_close

from pointmend.data import VariedDataModule
from pointmend.geometry.frames import UP_AXES
from pointmend.structures.similarity import UPRIGHT_ROTATIONS
from tests.helpers import build_module, perturb_parameters, sample_chair_clouds

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def network():
    return perturb_parameters(build_module("mend_solid", "size=small").network).double().eval()


@pytest.mark.parametrize("is_canonical", [True, False])
def test_solid_depends_only_on_its_own_scan_and_viewpoint(network, is_canonical):
    scans = sample_chair_clouds(3, 300).double()
    queries = torch.rand(1, 40, 3).double() - 0.5
    viewpoints = torch.randn(3, 1, 3).double()
    viewpoints[2] = torch.nan

    batch = network.solid(scans, is_canonical, viewpoints)
    single = network.solid(scans[1:2], is_canonical, viewpoints[1:2])
    without_viewpoints = network.solid(scans, is_canonical)

    assert_close(batch.only(1).field(queries), single.field(queries))
    assert_close(batch.only(2).field(queries), without_viewpoints.only(2).field(queries))
    assert not torch.allclose(single.points, without_viewpoints.only(1).points)
    predict = network.predict if is_canonical else network.predict_unplaced
    assert_close(without_viewpoints.points, predict(scans))


def test_field_raises_logits_for_volumetric_scan_but_not_for_flat_scan(network):
    scans = (torch.rand(300, 3).double() - 0.5) * torch.tensor([[[1, 1, 1]], [[1, 1, 0.01]]])
    queries = torch.rand(2, 200, 3).double() - 0.5
    solid = network.solid(scans, True)
    volumetric_bias, flat_bias = solid.field(queries)[0] - solid.compute_logits(queries)[0]
    assert (volumetric_bias > 0).all()
    assert (flat_bias <= 0).all()


def test_up_scores_are_normalized_and_rotate_with_scan(network):
    scan = sample_chair_clouds(1, 300).double()
    scores = network.up_scores(scan)[0]
    rotated_scores = network.up_scores(scan @ torch.tensor(UPRIGHT_ROTATIONS["z"]))[0]
    assert scores.exp().sum().item() == pytest.approx(1)
    expected = scores[UP_AXES.index("y")].item()
    assert rotated_scores[UP_AXES.index("z")].item() == pytest.approx(expected, abs=0.02)


def test_training_forward_ignores_nan_labels_and_reaches_every_parameter():
    network = build_module("mend_solid", "size=small").network.train()
    data = VariedDataModule(train_shapes=4, batch_size=4, num_workers=0)
    data.request_extras(network.extras)
    data.setup("fit")
    batch = next(iter(data.train_dataloader()))
    batch.extras["inside"][0] = torch.nan  # a sample without a mesh
    batch.extras["queries"][0] = torch.nan

    completion = network.training_forward(batch)

    occupancy_losses = completion.losses["occupancy"]
    assert occupancy_losses.isfinite().all()
    assert occupancy_losses[0] < 0.5 * occupancy_losses[1:].min()
    (completion.points.sum() + sum(loss.sum() for loss in completion.losses.values())).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
