import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from pointmend.networks.mend.local_features import SurfaceSamples
from pointmend.networks.mend.rotations import axis_angle_to_matrix
from pointmend.structures import Similarity
from tests.helpers import sample_chair_clouds

pytestmark = pytest.mark.slow


def test_projectors_on_plane_match_its_normal_and_rotate_with_it():
    plane = functional.pad(torch.rand(1, 400, 2).double(), (0, 1))
    rotation = axis_angle_to_matrix(torch.randn(1, 3).double())
    rotated = SurfaceSamples.from_scan(plane @ rotation, 200)
    normal = rotation[0, 2]
    assert (rotated.projectors[0].T - normal.outer(normal).flatten()).abs().median() < 0.01
    actual = SurfaceSamples.from_scan(plane, 200).apply_rotation(rotation)
    assert_close(actual, rotated, atol=1e-6, rtol=0)


def test_plane_offsets_point_toward_each_mirror_image():
    plane = functional.pad(torch.rand(1, 3000, 2) * 0.2, (0, 1), value=0.1)
    mirror_signs = torch.tensor([[1.0, 1, 1], [1, 1, -1]])
    queries = torch.tensor([[[0.1, 0.1, 0.11], [0.1, 0.1, -0.11]]])
    surface = SurfaceSamples.from_scan(plane, 1000)
    offsets = surface.compute_local_features(queries, mirror_signs).plane_offsets[0]
    assert offsets[0, 0, 2] < -0.005
    assert offsets[1, 1, 2] > 0.005
    assert offsets[..., :2].abs().max() < 1e-3


def test_transform_to_is_inverted_by_leaving_the_frame():
    rotation = axis_angle_to_matrix(torch.randn(2, 3))
    frame = Similarity(rotation, torch.randn(2, 1, 3), torch.rand(2, 1, 1) + 1)
    surface = SurfaceSamples.from_scan(sample_chair_clouds(2, 50), 20)
    assert_close(frame.leave(surface.transform_to(frame).points), surface.points)
