"""The precision of parsed coordinates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pointmend.errors import InputError
from pointmend.io.coordinates import check_precision, narrow_to_float32


@given(arrays(np.float32, 6, elements=st.floats(-1e6, 1e6, width=32)), st.sampled_from([6, 9, 17]))
def test_narrow_to_float32_with_printed_float32_returns_float32(values, digit_count):
    values[np.abs(values) < 1e-30] = 0
    parsed = np.array([float(f"{value:.{digit_count}g}") for value in values])
    assert narrow_to_float32(parsed).dtype == np.float32


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_check_precision_rejects_only_shape_that_float32_has_lost(dtype):
    shape = np.random.default_rng(0).random((500, 3))
    offset = np.array([5e5, 5.4e6, 100])
    check_precision(shape + offset)
    check_precision(np.rint(shape * 3).astype(dtype))
    check_precision((100 * shape + offset).astype(np.float32).astype(dtype))
    with pytest.raises(
        InputError, match=r"float32 has lost the shape: near y = 54000.* 0\.5 apart"
    ):
        check_precision((shape + offset).astype(np.float32).astype(dtype))
