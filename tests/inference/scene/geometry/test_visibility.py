import numpy as np
import pytest

from pointmend.inference.scene.geometry.visibility import RangeImage, is_seen_from_origin
from pointmend.structures import Camera, Similarity

CAMERA = Camera(80, 80, 40, 30, 80, 60)


@pytest.fixture
def points():
    """A wall at depth 2, with a square at depth 1 in the center and a hole in one corner."""
    depth = np.full((60, 80), 2.0)
    depth[20:40, 30:50] = 1
    depth[:20, :20] = 0
    return CAMERA.unproject(depth)


@pytest.mark.parametrize("has_intrinsics", [True, False])
def test_compute_clearance_is_positive_only_in_observed_free_space(points, has_intrinsics):
    if has_intrinsics:
        identity = Similarity(np.eye(3), np.zeros(3), 1.0)
        range_image = RangeImage.from_camera(points, CAMERA, identity)
    else:
        range_image = RangeImage.from_scan(points, np.zeros(3))
    free = np.array([[0, 0, 0.75], [0.4, 0, 1]])
    # Occluded, in the hole, outside the field of view, and behind the camera.
    unobserved = np.array([[0, 0, 1.5], [-0.4, -0.28, 1], [3, 0, 1], [0, 0, -1]])

    np.testing.assert_allclose(range_image.compute_clearance(free), [0.25, 1.077], atol=0.02)
    assert (range_image.compute_clearance(unobserved) < 0).all()


def test_is_seen_from_origin_rejects_occluded_points(points):
    assert is_seen_from_origin(points)
    assert not is_seen_from_origin(np.r_[points, points * 1.3])
