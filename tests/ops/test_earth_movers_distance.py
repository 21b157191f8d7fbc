"""The earth mover's distance against scipy's exact assignment and a dense soft matching."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from torch.testing import assert_close

from pointmend import ops
from pointmend.ops import registry
from pointmend.ops.backends import reference
from tests.helpers import sample_chair_clouds
from tests.ops.clouds import finite_cloud_kinds, make_cloud
from tests.ops.helpers import compute_gradients, compute_pairwise_distances

pytestmark = pytest.mark.slow


def compute_exact_emd(a, b):
    costs = compute_pairwise_distances(a, b)[0]
    return costs[linear_sum_assignment(costs.detach())].mean()


def compute_reference_soft_emd(a, b):
    distances = compute_pairwise_distances(a, b)[0]
    supply = torch.ones(len(distances)).double()
    capacity = torch.ones(len(distances)).double()
    plan = 0
    for inverse_temperature in [*(4.0**exponent for exponent in range(7, -2, -1)), 0]:
        affinity = torch.exp(-inverse_temperature * distances.detach() ** 2)
        row_scale = supply / (affinity @ capacity + 1e-9)
        inflow = capacity * (affinity.T @ row_scale)
        column_scale = capacity * (capacity / (inflow + 1e-9)).clamp_max(1)
        capacity = (capacity - inflow).clamp_min(0)
        flow = row_scale[:, None] * affinity * column_scale
        plan = plan + flow
        supply = (supply - flow.sum(1)).clamp_min(0)
    return (plan * distances).sum() / len(distances)


@given(
    finite_cloud_kinds,
    finite_cloud_kinds,
    st.sampled_from([1, 2, 16, 17, 100, 300]),
    st.integers(0, 999),
)
def test_auction_emd_is_within_one_percent_of_exact(a_kind, b_kind, size, seed):
    generator = torch.Generator().manual_seed(seed)
    a = make_cloud(a_kind, (1, size), generator)
    b = make_cloud(b_kind, (1, size), generator)
    assignment = registry.solve_assignment(a, b, None, 0.01)
    assert assignment[0].sort().values.tolist() == list(range(size))
    expected = compute_exact_emd(a, b)
    assert expected * (1 - 1e-5) <= ops.emd(a, b) <= expected * 1.01


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-3, 1])
def test_auction_emd_at_any_noise_level_is_within_one_percent_of_exact(noise):
    a = sample_chair_clouds(1, 1000)
    b = a.flip(1) + noise * torch.randn_like(a)
    assert ops.emd(a, b).item() == pytest.approx(compute_exact_emd(a, b).item(), rel=0.01, abs=0)


def test_auction_emd_gradient_matches_optimal_assignment():
    a = torch.rand(1, 40, 3, requires_grad=True)
    b = torch.rand(1, 40, 3, requires_grad=True)
    actual = compute_gradients(ops.emd(a, b, tolerance=1e-7), a, b)
    assert_close(actual, compute_gradients(compute_exact_emd(a, b), a, b))


@pytest.mark.parametrize("chunk_pairs", [1 << 24, 4000])
def test_soft_emd_matches_reference_values_and_gradients(monkeypatch, chunk_pairs):
    monkeypatch.setattr(reference, "CHUNK_PAIRS", chunk_pairs)
    a, b = (cloud[None].double().requires_grad_() for cloud in sample_chair_clouds(2, 70))
    actual = ops.emd(a, b, "soft")
    expected = compute_reference_soft_emd(a, b)
    assert_close(actual[0], expected)
    assert_close(compute_gradients(actual, a, b), compute_gradients(expected, a, b))


@pytest.mark.parametrize("method", ["auction", "soft"])
def test_emd_ignores_padding_and_propagates_nan(method):
    a, b = torch.rand(2, 3, 50, 3)
    a[1, 20:] = b[1, 20:] = a[2, 3] = torch.nan
    distances = ops.emd(a, b, method, torch.tensor([50, 20, 50]))
    assert_close(distances[1], ops.emd(a[1:2, :20], b[1:2, :20], method)[0])
    assert distances.isfinite().tolist() == [True, True, False]


def test_emd_with_different_point_counts_raises_value_error():
    with pytest.raises(ValueError, match="same number of points, got 5 and 6"):
        ops.emd(torch.rand(1, 5, 3), torch.rand(1, 6, 3))
