"""Neither the order of a target's points nor its padding changes a loss term."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pointmend import losses, ops
from pointmend.errors import InputError
from pointmend.losses import Comparison
from pointmend.networks import Completion
from pointmend.networks.vepcn.outputs import CellPredictions, VoxelCompletion
from tests.helpers import sample_chair_clouds

# On clouds this small, the sampled terms use every point.
DETERMINISTIC_TERMS = [
    losses.Chamfer(),
    losses.Chamfer(kind="l2"),
    losses.SampledChamfer(squares=2),
    losses.SampledChamfer(target_points=30),
    losses.Sharp(),
    losses.Sharp(form="paper"),
    losses.Occupancy(),
    losses.Density(),
    losses.Function(ops.chamfer),
]


@pytest.mark.parametrize("term", DETERMINISTIC_TERMS, ids=lambda term: type(term).__name__)
@given(size=st.integers(1, 30), padding=st.integers(1, 40))
def test_term_with_shuffled_padded_target_keeps_value_and_gradient(term, size, padding):
    points = torch.rand(1, 20, 3, requires_grad=True)
    target = torch.rand(1, size, 3) - 0.5
    cells = CellPredictions(torch.rand(1, 8), torch.randn(1, 8), points, 2)
    completion = VoxelCompletion(points, cells={"final": cells})
    padded = torch.cat([target[:, torch.randperm(size)], torch.rand(1, padding, 3) - 0.5], 1)

    actual = term(Comparison(completion, padded, torch.tensor([size])))
    expected = term(Comparison(completion, target))

    assert_close(actual, expected)
    if expected.requires_grad:
        actual_gradient = torch.autograd.grad(actual.sum(), points)
        assert_close(actual_gradient, torch.autograd.grad(expected.sum(), points))


@pytest.mark.parametrize(
    "term", [losses.SampledChamfer(samples=256, target_points=512), losses.EMD()]
)
def test_subsampling_term_with_sorted_or_padded_target_keeps_approximate_value(term):
    target = sample_chair_clouds(1, 4096).expand(4, -1, -1)
    completion = Completion(target[:, -512:])
    sorted_target = ops.gather(target, target[..., 1].argsort(1))
    padded_target = torch.cat([sorted_target, torch.full_like(target, 9)], 1)
    expected = term(Comparison(completion, target)).mean()

    for comparison in (
        Comparison(completion, sorted_target),
        Comparison(completion, padded_target, torch.full((4,), 4096)),
    ):
        assert_close(term(comparison).mean(), expected, rtol=0.2, atol=0)


def test_emd_with_too_short_target_raises_eagerly_and_is_nan_in_graph(monkeypatch):
    target = sample_chair_clouds(2, 16)
    comparison = Comparison(Completion(target[:, :8]), target, torch.tensor([16, 7]))
    with pytest.raises(InputError, match="the targets have only 7"):
        losses.EMD()(comparison)

    monkeypatch.setattr(losses.terms, "_is_recording_graph", lambda _: True)
    assert losses.EMD()(comparison).isnan().tolist() == [False, True]
