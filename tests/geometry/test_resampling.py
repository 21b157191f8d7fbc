"""Resampling a cloud to a fixed number of points."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pointmend.geometry.resampling import resample_points


@given(st.integers(1, 60), st.integers(1, 60))
def test_resample_points_repeats_points_only_when_too_few(input_count, output_count):
    points = np.arange(3 * input_count).reshape(input_count, 3)
    resampled = resample_points(points, output_count, np.random.default_rng(0))
    assert len(resampled) == output_count
    assert len(np.unique(resampled, axis=0)) == min(input_count, output_count)
