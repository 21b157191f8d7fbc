"""Color ranges."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pointmend.structures.cloud import convert_colors


@given(arrays(np.uint8, (4, 3)), st.sampled_from([np.uint16, np.float32, np.float64]))
def test_convert_colors_round_trip_from_uint8_is_exact(colors, dtype):
    assert np.array_equal(convert_colors(convert_colors(colors, dtype), np.uint8), colors)
