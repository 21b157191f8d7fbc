import numpy as np
import pytest

from pointmend.geometry.normals import normalize_vectors
from pointmend.inference.meshing.enclosure import Enclosure
from pointmend.inference.meshing.measured_field import (
    MeasuredField,
    fit_patches,
    thin_to_noise_level,
)
from tests.inference.meshing.fields import make_ball_field, sample_dense_volume


def sample_directions(point_count):
    return normalize_vectors(np.random.default_rng(0).normal(size=(point_count, 3)))


def test_thin_to_noise_level_thins_only_noisy_scan():
    points = 0.3 * sample_directions(16_000)
    clean = thin_to_noise_level(points)
    noisy = thin_to_noise_level(points + np.random.default_rng(1).normal(0, 0.008, points.shape))
    assert len(clean.points) == len(points)
    assert clean.area == pytest.approx(4 * np.pi * 0.3**2, rel=0.05)
    assert clean.spacing == pytest.approx((clean.area / len(points)) ** 0.5, rel=0.05)
    assert len(noisy.points) < len(points)
    assert noisy.spacing > 0.015


def test_thin_to_noise_level_does_not_take_fine_detail_for_noise():
    rng = np.random.default_rng(0)
    plane = rng.uniform(-0.3, 0.3, (5000, 3)) * (1, 1, 0)
    foliage = rng.uniform(0, 0.15, (7000, 3))
    assert len(thin_to_noise_level(np.concatenate([plane, foliage])).points) == 12_000


def test_fit_patches_reduces_noise_and_finds_open_sides():
    directions = sample_directions(8000)
    scan = thin_to_noise_level(directions * np.random.default_rng(1).normal(0.3, 0.003, (8000, 1)))
    patches = fit_patches(scan, Enclosure(scan.points, scan.spacing))
    assert np.linalg.norm(patches.points, axis=1).std() < 0.0015
    outward_signs = np.sign((patches.normals * patches.points).sum(1))
    assert (patches.open_sides == outward_signs).mean() > 0.98
    assert patches.is_surrounding


def test_measured_field_surrounds_sheet_that_occupancy_lacks():
    x, y = np.mgrid[-0.3:0.3:0.01, -0.3:0.3:0.01].reshape(2, -1)
    scan = thin_to_noise_level(np.column_stack([x, y, 0 * x]))
    occupancy = sample_dense_volume(make_ball_field((0, 0, 0.4, 0.1)))
    patches = fit_patches(scan, Enclosure(scan.points, scan.spacing))
    assert not patches.is_surrounding
    is_on_rim = np.abs(patches.points).max(1) > 0.15
    patches = patches._replace(open_sides=is_on_rim.astype(np.float32))

    queries = np.outer([-0.03, 0, 0.03], (0, 0, 1))
    depths, weights = MeasuredField(patches, occupancy, 0.01).compute_depths(queries)

    np.testing.assert_allclose(depths, [-0.02, 0.01, -0.02], atol=1e-4)
    np.testing.assert_allclose(weights, 1, atol=1e-4)


def test_measured_field_gives_signed_distance_only_near_scan():
    directions = sample_directions(8000)
    scan = thin_to_noise_level(0.3 * directions[directions[:, 0] > 0])
    occupancy = sample_dense_volume(make_ball_field((0, 0, 0, 0.32)))
    field = MeasuredField(fit_patches(scan, Enclosure(scan.points, scan.spacing)), occupancy, 0.01)

    depths, weights = field.compute_depths(np.outer([0.29, 0.33, 0.2, 0.5, -0.3], (1, 0, 0)))

    np.testing.assert_allclose(depths[:2], [0.01, -0.03], atol=1e-3)
    np.testing.assert_allclose(weights, [1, 1, 0, 0, 0], atol=0.01)
