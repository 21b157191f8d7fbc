"""The Chamfer distance against float64 brute force, on every backend."""

import pytest
import torch
from torch.testing import assert_close

from pointmend import ops
from tests.ops.helpers import compute_gradients, compute_pairwise_distances

pytestmark = pytest.mark.usefixtures("each_backend")


def compute_reference_chamfer(a, b, kind):
    distances = compute_pairwise_distances(a, b)
    a_to_b = distances.amin(2)
    b_to_a = distances.amin(1)
    if kind == "l1":
        return (a_to_b.mean(1) + b_to_a.mean(1)) / 2
    return a_to_b.square().mean(1) + b_to_a.square().mean(1)


@pytest.mark.parametrize("kind", ["l1", "l2"])
def test_chamfer_matches_brute_force_values_and_gradients(clouds, kind):
    actual = ops.chamfer(*clouds, kind)
    expected = compute_reference_chamfer(*clouds, kind)
    assert_close(actual, expected.float())
    assert_close(compute_gradients(actual, *clouds), compute_gradients(expected, *clouds))


def test_chamfer_has_second_derivatives():
    inputs = [torch.rand(1, n, 3, dtype=torch.float64, requires_grad=True) for n in (5, 4)]
    assert torch.autograd.gradgradcheck(ops.chamfer, inputs)


def test_chamfer_of_identical_clouds_has_zero_value_and_gradient(clouds):
    points = clouds[0]
    distance = ops.chamfer(points, points)
    assert distance.tolist() == [0, 0]
    assert not compute_gradients(distance, points)[0].any()
