import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pointmend.geometry.boxes import compute_hull_depth, compute_hull_planes, fit_box
from pointmend.structures.similarity import build_rotation_matrix

yaws = st.floats(-1.5, 1.5)


def make_corners(yaw):
    """Return the corners of a rotated box of 4 x 2 x 1 around (5, 6, 7)."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
    return corners * (4, 2, 1) @ build_rotation_matrix("z", yaw).T + (5, 6, 7)


@given(yaws)
def test_fit_box_recovers_center_size_and_yaw(yaw):
    box = fit_box(make_corners(yaw))
    np.testing.assert_allclose([*box.centre, *box.size], [5, 6, 7, 4, 2, 1], atol=0.04)
    assert abs(np.sin(box.yaw - yaw)) < 0.01


@given(yaws)
def test_compute_hull_depth_is_signed_distance(yaw):
    planes = compute_hull_planes(make_corners(yaw), 1e-6)
    depths = compute_hull_depth(np.array([[5, 6, 7], [5, 6, 8.5]]), planes)
    np.testing.assert_allclose(depths, [0.5, -1], atol=1e-3)
