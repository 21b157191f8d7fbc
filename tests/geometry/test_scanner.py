import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointmend.geometry.scanner import DepthCamera, estimate_splat_radius, sample_camera_pose
from pointmend.synthetic.shapes.primitives import make_box

pytestmark = pytest.mark.slow

HALF_SIZE = np.array([0.1, 0.2, 0.3])
BOX = make_box(*zip(-HALF_SIZE, HALF_SIZE, strict=True))


@given(st.integers(0, 10_000))
def test_scan_mesh_returns_points_on_front_faces(seed):
    pose = sample_camera_pose(np.random.default_rng(seed))
    points = DepthCamera().scan_mesh(BOX, pose)
    assert len(points) > 500
    on_face = np.isclose(np.abs(points), HALF_SIZE, atol=1e-5)
    faces_camera = np.sign(points) * (pose[:, 2] - points) > 0
    assert (on_face & faces_camera).any(1).all()
    assert (np.abs(points) < HALF_SIZE + 1e-5).all()


def test_scan_mesh_large_wall_fills_pcn_resolution():
    points = DepthCamera().scan_mesh(make_box((-2, 2), (-2, 2), (-0.1, 0)), np.eye(3))
    assert len(points) == 160 * 120
    np.testing.assert_allclose(points[[0, -1]], [[-0.8, -0.6, 0], [0.79, 0.59, 0]], atol=1e-6)


def test_scan_mesh_enclosing_camera_raises():
    with pytest.raises(ValueError, match="behind the camera"):
        DepthCamera().scan_mesh(BOX.scaled(10), np.eye(3))


@pytest.mark.parametrize("point_count", [2048, 16384])
def test_scan_cloud_returns_only_near_side(point_count):
    rng = np.random.default_rng(0)
    sphere = rng.standard_normal((point_count, 3))
    sphere *= 0.28 / np.linalg.norm(sphere, axis=1, keepdims=True)
    pose = sample_camera_pose(rng)

    scan = DepthCamera().scan_cloud(sphere, pose, estimate_splat_radius(sphere))

    assert set(map(tuple, scan)) <= set(map(tuple, sphere))
    assert (scan @ pose[:, 2] > 0).mean() > 0.99
    front = sphere[sphere @ pose[:, 2] > 0.2]  # grazing surfaces may drop out, as with a sensor
    assert np.linalg.norm(front[:, None] - scan, axis=2).min(1).max() < 0.015
