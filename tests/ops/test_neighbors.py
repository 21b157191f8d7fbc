"""Neighbor searches against float64 brute force, on every backend."""

import pytest
import torch
from torch.testing import assert_close

from pointmend import ops
from tests.ops.helpers import compute_gradients, compute_pairwise_distances

pytestmark = pytest.mark.usefixtures("each_backend")

ORIGIN = torch.zeros(1, 1, 3)


def test_knn_matches_brute_force_values_and_gradients(clouds):
    distances, indices = ops.knn(*clouds, 5)
    expected, expected_indices = compute_pairwise_distances(*clouds).topk(5, largest=False)
    assert torch.equal(indices, expected_indices)
    assert_close(distances, expected.float())
    assert_close(compute_gradients(distances, *clouds), compute_gradients(expected, *clouds))


def test_knn_with_length_below_k_repeats_nearest_point():
    points = torch.tensor([[[3.0, 0, 0], [1, 0, 0], [0, 0, 0], [0, 0, 0]]])
    distances, indices = ops.knn(ORIGIN, points, 4, lengths=torch.tensor([2]))
    assert distances.tolist() == [[[1, 3, 1, 1]]]
    assert indices.tolist() == [[[1, 0, 1, 1]]]


@pytest.mark.parametrize(("dtype", "offset"), [(torch.float32, 1e3), (torch.float64, 1e7)])
def test_nearest_far_from_origin_keeps_precision(dtype, offset):
    a = torch.rand(1, 300, 3, dtype=dtype) + offset
    b = a + torch.tensor([0.01, 0, 0], dtype=dtype)
    expected = compute_pairwise_distances(a, b).amin(2)
    assert_close(ops.nearest(a, b)[0].double(), expected, atol=0, rtol=1e-6)


def test_ball_query_returns_lowest_indices_and_pads_with_first():
    points = torch.tensor([[[x, 0.0, 0.0] for x in (9, 0.4, 0.5, -0.3, 0.1, 0)]])
    assert ops.ball_query(ORIGIN, points, 0.5, 3).tolist() == [[[1, 3, 4]]]
    assert ops.ball_query(ORIGIN, points, 0.5, 8).tolist() == [[[1, 3, 4, 5, 1, 1, 1, 1]]]


def test_ball_query_with_empty_ball_returns_nearest_point():
    points = torch.tensor([[[9.0, 0, 0], [2, 0, 0], [5, 0, 0]]])
    assert ops.ball_query(ORIGIN, points, 0.1, 2).tolist() == [[[1, 1]]]


def test_three_interpolate_matches_brute_force_values_and_gradients(clouds):
    features = torch.randn(2, 37, 6, requires_grad=True)
    distances, indices = compute_pairwise_distances(*clouds).topk(3, largest=False)
    weights = distances**-2 / (distances**-2).sum(-1, keepdim=True)
    expected = (features[torch.arange(2)[:, None, None], indices] * weights[..., None]).sum(2)
    actual = ops.three_interpolate(*clouds, features)
    assert_close(actual, expected.float())
    assert_close(
        compute_gradients(actual, *clouds, features),
        compute_gradients(expected, *clouds, features),
        atol=1e-3,
        rtol=1e-3,
    )
