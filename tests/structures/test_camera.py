"""Pinhole projection."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pointmend.structures import Camera


@given(st.integers(0, 2**31))
def test_project_inverts_unproject(seed):
    rng = np.random.default_rng(seed)
    camera = Camera(*rng.uniform(1, 600, 4))
    depth = rng.uniform(-1, 5, (4, 6))
    columns, rows = camera.project(camera.unproject(depth))
    np.testing.assert_allclose([rows, columns], np.nonzero(depth > 0), atol=1e-3)
