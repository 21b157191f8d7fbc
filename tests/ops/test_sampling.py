"""Farthest point sampling, on every backend."""

import pytest
import torch

from pointmend import ops

pytestmark = pytest.mark.usefixtures("each_backend")


def test_farthest_point_sample_with_duplicates_selects_every_index_before_repeating():
    points = torch.tensor([[[x, 0.0, 0.0] for x in (1, 0, 1, 0, 4, 0.01)]])
    assert ops.farthest_point_sample(points, 9).tolist() == [[0, 4, 1, 5, 2, 3, 0, 4, 1]]


def test_farthest_point_sample_of_sampled_cloud_returns_prefix():
    points = torch.randint(0, 5, (2, 200, 3)).float()
    sampled = ops.gather(points, ops.farthest_point_sample(points, 150))
    assert ops.farthest_point_sample(sampled, 140).tolist() == [list(range(140))] * 2
