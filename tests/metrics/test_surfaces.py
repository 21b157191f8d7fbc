"""The density-aware Chamfer distance and the normal consistency."""

import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize
from torch.testing import assert_close

from pointmend.cli.main import main
from pointmend.metrics import density_aware_chamfer, normal_consistency
from tests.helpers import TINY_DATA


def compute_reference_dcd(prediction, target, alpha):
    def compute_direction(queries, points):
        squared_distances, indices = (queries[:, None] - points).square().sum(2).min(1)
        sharing_counts = (indices[:, None] == indices).sum(1).double()
        size_ratio = len(queries) / len(points)
        return (1 - size_ratio / sharing_counts * (-alpha * squared_distances).exp()).mean()

    return (compute_direction(prediction, target) + compute_direction(target, prediction)) / 2


def estimate_reference_normals(cloud):
    neighbors = cloud[torch.cdist(cloud, cloud).argsort(1)[:, :16]]
    return torch.linalg.svd(neighbors - neighbors.mean(1, keepdim=True)).Vh[:, 2]


def compute_reference_consistency(prediction, target):
    cosines = (estimate_reference_normals(prediction) @ estimate_reference_normals(target).T).abs()
    distances = torch.cdist(prediction, target)
    prediction_mean = cosines.gather(1, distances.argmin(1, keepdim=True)).mean()
    target_mean = cosines.gather(0, distances.argmin(0, keepdim=True)).mean()
    return (prediction_mean + target_mean) / 2


@pytest.mark.slow
@given(st.integers(4, 40), st.integers(4, 30))
def test_surface_scores_of_padded_batch_match_references(length, target_length):
    generator = torch.Generator().manual_seed(100 * length + target_length)
    prediction = torch.rand(2, 41, 3, generator=generator).double().requires_grad_()
    target = torch.rand(2, 30, 3, generator=generator).double().requires_grad_()
    lengths = torch.tensor([length, 40])
    target_lengths = torch.tensor([30, target_length])
    pairs = [(prediction[0, :length], target[0]), (prediction[1, :40], target[1, :target_length])]

    actual = density_aware_chamfer(prediction, target, 20, lengths, target_lengths)
    expected = torch.stack([compute_reference_dcd(*pair, 20) for pair in pairs])

    assert_close(actual, expected)
    assert_close(
        torch.autograd.grad(actual.sum(), (prediction, target)),
        torch.autograd.grad(expected.sum(), (prediction, target)),
    )
    assert ((actual >= 0) & (actual <= 1)).all()
    assert_close(
        normal_consistency(prediction, target, lengths=lengths, target_lengths=target_lengths),
        torch.stack([compute_reference_consistency(*pair) for pair in pairs]),
    )


def test_density_aware_chamfer_detects_unequal_density_on_same_points():
    prediction = torch.tensor([[[x, 0.0, 0] for x in (0, 0, 0, 1)]])
    target = torch.tensor([[[x, 0.0, 0] for x in (0, 1, 1, 1)]])
    assert density_aware_chamfer(prediction, target) == 0.5


def test_density_aware_chamfer_of_equal_distant_and_resampled_clouds_has_known_values():
    cloud = torch.rand(1, 50, 3)
    assert density_aware_chamfer(cloud, cloud) == 0
    assert density_aware_chamfer(cloud, cloud + 9) == 1
    first_sample, second_sample = torch.rand(2, 1, 8000, 3) * torch.tensor([0.1, 0.1, 0])
    assert 0.4 < density_aware_chamfer(first_sample, second_sample) < 0.45


def test_normal_consistency_of_planes_ignores_duplicates_and_detects_rotation():
    plane = torch.rand(1, 200, 3) * torch.tensor([1, 1, 0])
    assert normal_consistency(plane.repeat(1, 20, 1), plane) == pytest.approx(1)
    assert normal_consistency(plane, plane[..., [0, 2, 1]]) == pytest.approx(0, abs=1e-6)


def test_normal_consistency_with_given_normals_ignores_their_scale_and_large_offset():
    sphere = normalize(torch.randn(1, 500, 3), dim=2).double()
    assert normal_consistency(sphere + 1e7, sphere + 1e7, -3 * sphere) > 0.99


def test_normal_consistency_with_normals_of_wrong_shape_raises():
    cloud = torch.rand(1, 200, 3)
    with pytest.raises(ValueError, match="cloud's shape"):
        normal_consistency(cloud, cloud, cloud[:, :5])


def test_evaluate_command_repeated_with_surface_scores_adds_them_to_tables(
    best_checkpoint, tmp_path, capsys
):
    command = ["evaluate", *TINY_DATA, f"ckpt={best_checkpoint}", f"run_dir={tmp_path}"]
    assert main(command) == 0
    assert main([*command, "dcd=true", "normal_consistency=true"]) == 0
    assert "DCD" in capsys.readouterr().out
    assert main(["report", str(tmp_path)]) == 0

    results = json.loads((tmp_path / "metrics.json").read_text())
    report = (tmp_path / "report.md").read_text()
    assert "| DCD | Normal consistency |" in report
    assert "| {dcd:.3f} | {normal_consistency:.3f} |".format(**results) in report
    assert "dcd,normal_consistency" in (tmp_path / "per_sample.csv").read_text()
