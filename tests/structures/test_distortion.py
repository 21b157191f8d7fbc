"""Lens distortion models."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointmend.structures import Camera, Distortion

OPENCV = (
    -0.2,
    0.05,
    0.002,
    -0.003,
    0.01,
    0.03,
    0.01,
    0.002,
    0.001,
    0.002,
    -0.001,
    0.003,
    0.02,
    -0.03,
)
# Pixels of the point (0.4, -0.3, 1), from OpenCV 5.1's projectPoints and fisheye.projectPoints, and
# from librealsense 2.60's rs2_project_point_to_pixel.
REFERENCE_PIXELS = {
    Distortion("brown_conrady", OPENCV[:4]): (509.03, 95.89946),
    Distortion("brown_conrady", OPENCV[:5]): (509.06125, 95.87579),
    Distortion("brown_conrady", OPENCV[:8]): (507.51879, 97.04420),
    Distortion("brown_conrady", OPENCV[:12]): (507.70629, 97.01264),
    Distortion("brown_conrady", OPENCV): (508.86171, 96.28849),
    Distortion("modified_brown_conrady", OPENCV[:5]): (509.12695, 95.82602),
    Distortion("fisheye", (0.1, -0.05, 0.01, -0.002)): (508.53495, 96.30602),
    Distortion("fisheye", (0, 0, 0, 0)): (504.95904, 99.01477),
    Distortion("fov", (0.9,)): (519.5, 88.0),
}


@pytest.mark.parametrize(("distortion", "expected"), REFERENCE_PIXELS.items())
def test_project_with_distortion_matches_reference_library(distortion, expected):
    camera = Camera(500, 505, 319.5, 239.5, distortion=distortion)
    np.testing.assert_allclose(camera.project(np.array([0.4, -0.3, 1])), expected, atol=1e-4)


@given(st.sampled_from(list(REFERENCE_PIXELS)), st.integers(0, 2**31))
def test_undistort_inverts_distort(distortion, seed):
    rays = np.random.default_rng(seed).uniform(-0.7, 0.7, (2, 20))
    np.testing.assert_allclose(distortion.undistort(*distortion.distort(*rays)), rays, atol=1e-5)


def test_sees_with_folding_polynomial_rejects_rays_outside_field_of_view():
    camera = Camera(290, 290, 159.5, 119.5, 320, 240, None, Distortion("brown_conrady", (-0.2,)))
    # The polynomial alone maps the second ray to the principal point.
    points = np.float32([[0.5, 0, 1], [5**0.5, 0, 1], [1, 1, 1e-6]])
    assert camera.sees(points).tolist() == [True, False, False]


def test_undistort_beyond_largest_distorted_radius_returns_nan():
    x, _ = Distortion("brown_conrady", (-0.2,)).undistort(np.array([0.8, 0.9]), np.zeros(2))
    np.testing.assert_allclose(x, [1, np.nan], atol=1e-5)
