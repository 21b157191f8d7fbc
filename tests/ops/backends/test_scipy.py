"""The scipy backend must return the same bits as the numba backend."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pointmend.ops.backends import scipy as scipy_backend
from pointmend.ops.backends.numba import operators as numba_backend
from tests.ops.clouds import draw_batches

pytestmark = pytest.mark.slow


@given(draw_batches(), st.sampled_from([1, 2, 16]), st.sampled_from([1, 10, 300, 800]))
def test_searches_match_numba_exactly(batch, k, sample_count):
    query, points, query_lengths, _ = batch
    calls = {
        "knn": (*batch, min(k, points.shape[1])),
        "nearest_both_ways": batch,
        "farthest_point_sample": (query, query_lengths, sample_count),
    }
    for name, arguments in calls.items():
        actual = getattr(scipy_backend, name)(*arguments)
        expected = getattr(numba_backend, name)(*arguments)
        assert_close(actual, expected, atol=0, rtol=0, equal_nan=True)
