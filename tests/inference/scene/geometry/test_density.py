"""Thinning the oversampled surfaces of a scene."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pointmend.inference.scene.geometry.density import balance_density, limit_density
from tests.inference.scene.helpers import sample_noisy_square


def test_limit_density_keeps_first_of_coincident_points():
    points = np.indices((10, 10, 1)).reshape(3, -1).T.astype(float)
    np.testing.assert_array_equal(limit_density(np.r_[points, points]), points)


@settings(max_examples=3)
@given(st.integers(150, 600))
def test_balance_density_dense_patch_above_sparse_floor_keeps_floor(floor_count):
    rng = np.random.default_rng(floor_count)
    floor = sample_noisy_square(rng, floor_count)
    patch = 0.2 * sample_noisy_square(rng, 6000) + np.float32([0, 0, 0.5])
    is_kept = balance_density(np.r_[floor, patch])
    assert is_kept[:floor_count].mean() > 0.98
    assert 1300 < is_kept[floor_count:].sum() < 1700


def test_balance_density_uniform_surface_with_outliers_keeps_all_points():
    rng = np.random.default_rng(0)
    outliers = np.float32(rng.uniform(-2, 2, (200, 3)))
    assert balance_density(np.r_[sample_noisy_square(rng, 6000), outliers]).all()
