"""``Repulsion``."""

import math

import pytest
import torch

from pointmend.losses import Comparison, Repulsion
from pointmend.networks import Completion


def test_repulsion_of_evenly_spaced_points_matches_formula():
    points = torch.tensor([[[0.01 * index, 0, 0] for index in range(20)]])
    term = Repulsion(radius=1, bandwidth=0.03, neighbours=1)
    actual = term(Comparison(Completion(points), points)).item()
    assert actual == pytest.approx(1 - 0.01 * math.exp(-1 / 9))


def test_repulsion_of_coincident_points_has_finite_gradient():
    points = torch.zeros(1, 30, 3, requires_grad=True)
    Repulsion()(Comparison(Completion(points), points)).sum().backward()
    assert points.grad.isfinite().all()
