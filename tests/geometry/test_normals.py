import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pointmend.geometry.normals import estimate_outward_normals, fit_local_planes


def test_outward_normals_of_torus_are_correct_on_its_inner_side():
    major, minor = (angles.ravel() for angles in np.mgrid[0:6.28:0.06, 0:6.28:0.2])
    ring = np.stack([np.cos(major), 0 * major, np.sin(major)], 1)
    expected = ring * np.cos(minor)[:, None] + np.outer(np.sin(minor), (0, 1, 0))
    actual = estimate_outward_normals(ring + 0.3 * expected)
    assert ((actual * expected).sum(1) > 0.9).mean() > 0.99


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0, 1), st.sampled_from([1e-6, 1, 1e6]))
def test_fit_local_planes_matches_singular_value_decomposition(seed, thickness, scale):
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(3, 3))).Q
    points = scale * (rng.normal(size=(96, 3)) * (2, 1, thickness)) @ rotation
    indices = np.arange(96).reshape(8, 12)
    centers = points[indices].mean(1)
    _, deviations, axes = np.linalg.svd(points[indices] - centers[:, None])

    planes = fit_local_planes(points, indices)

    np.testing.assert_allclose(planes.centers, centers)
    np.testing.assert_allclose(np.abs((planes.normals * axes[:, 2]).sum(1)), 1)
    np.testing.assert_allclose(planes.thicknesses, deviations[:, 2] / deviations[:, 1], atol=1e-6)
    np.testing.assert_allclose(planes.deviations, deviations[:, 2] / 12**0.5, atol=1e-6 * scale)


def test_fit_local_planes_of_line_and_single_point_is_finite():
    points = np.float32(np.outer(range(4), (1, 0, 0)))
    planes = fit_local_planes(points, np.array([[0, 1, 2, 3], [1, 1, 1, 1]]))
    assert all(np.isfinite(values).all() for values in planes)
    assert planes.normals[0, 0] == 0
