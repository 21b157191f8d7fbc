import numpy as np
import pytest
import trimesh
from scipy import ndimage

from pointmend.structures import Mesh
from pointmend.synthetic.sensors.depth_frames import (
    _erode_mask,
    simulate_capture,
    simulate_depth_frame,
)


@pytest.mark.parametrize("shape", [(1, 5), (2, 2), (20, 30)])
def test_erode_mask_matches_scipy(shape):
    mask = np.random.default_rng(0).random(shape) < 0.8
    np.testing.assert_array_equal(_erode_mask(mask), ndimage.binary_erosion(mask))


def test_simulate_depth_frame_of_sphere_faces_its_viewpoint_and_lies_above_its_support():
    sphere = trimesh.creation.icosphere(3)
    mesh = Mesh(sphere.vertices, sphere.faces).normalised()
    radius = 12**-0.5  # of a sphere whose bounding box has a diagonal of 1
    rng = np.random.default_rng(0)
    extra_names = set()
    for _ in range(20):
        points, extras = simulate_depth_frame(mesh, rng)
        extra_names |= extras.keys()
        assert np.median(np.abs(np.linalg.norm(points, axis=1) - radius)) < 0.015
        if "viewpoint" in extras:
            assert (points @ extras["viewpoint"][0] > 0).mean() > 0.95
        if "support" in extras:
            assert extras["support"][0, 1] == pytest.approx(-radius, abs=0.015)
        assert len(simulate_capture(mesh, rng).points) > 10
    assert extra_names == {"viewpoint", "support"}
