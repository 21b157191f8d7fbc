"""The frame of a ``Box`` is the one that PCN uses for KITTI's cars."""

import numpy as np

from pointmend.structures.box import Box


def test_box_from_corners_normalizes_as_pcn_does():
    footprint = ((9, 18), (11, 18), (11, 22), (9, 22))  # length 4, along y
    corners = np.array([(x, y, z) for z in (1, 3) for x, y in footprint], float)
    box = Box.from_corners(corners)
    np.testing.assert_allclose(box.corners(), corners)
    expected = [[-0.5, -0.25, 0.25], [0.5, 0.25, -0.25]]
    np.testing.assert_allclose(box.enter(corners[[0, 6]]), expected)
    points = box.centre + np.random.default_rng(0).uniform(-2, 2, (50, 3))
    np.testing.assert_allclose(box.leave(box.enter(points)), points, atol=1e-12)
