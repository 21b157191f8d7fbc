import math

import pytest
import torch
from torch.testing import assert_close

from pointmend.networks.mend.pose_refinement import (
    DISPLACEMENT_GAIN,
    PoseRefiner,
    compute_pose_error,
)
from pointmend.networks.mend.rotations import axis_angle_to_matrix
from pointmend.structures import Similarity


def test_axis_angle_to_matrix_is_right_handed():
    rotation = axis_angle_to_matrix(torch.tensor([[0, 0, math.pi / 2]]))[0]
    assert_close(torch.tensor([1.0, 0, 0]) @ rotation, torch.tensor([0.0, 1, 0]))


def test_pose_refiner_recovers_similarity_from_weighted_displacements():
    points = torch.rand(2, 50, 3) - 0.5
    refiner = PoseRefiner(6)
    refiner.norm = torch.nn.Identity()
    refiner.layer = torch.nn.Identity()
    rotation = axis_angle_to_matrix(0.03 * torch.randn(2, 3))
    expected = Similarity(rotation, 0.02 * torch.randn(2, 1, 3), 1.03).enter(points)
    displacements = (expected - points) / DISPLACEMENT_GAIN
    weight_logits = torch.zeros(2, 50, 3)
    displacements[:, :10] = 9  # outliers, with negligible weights
    weight_logits[:, :10] = -30
    correction = refiner(points, torch.cat([displacements, weight_logits], 2))
    assert (correction.enter(points) - expected).norm(dim=2).max() < 0.003


def test_pose_error_ignores_right_angle_rotations_and_ambiguous_frames():
    points = torch.rand(3, 70, 3)
    axis_angles = torch.tensor([[0, 2, 0], [0, 2, 0], [0, 1, 0]]) * 0.7854  # 90, 90 and 45 degrees
    centers = torch.tensor([0, 0.1, 0.1])[:, None, None] * torch.tensor([1, 0, 0])
    frame = Similarity(axis_angle_to_matrix(axis_angles), centers, torch.ones(3, 1, 1))
    assert compute_pose_error(frame, points).tolist() == pytest.approx([0, 0.1, 0], abs=1e-4)
