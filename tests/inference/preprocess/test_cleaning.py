import numpy as np
import pytest

from pointmend.inference.preprocess.cleaning import clean
from tests.inference.meshing.test_enclosure import sample_cube_faces


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("height", [-999, -999.25, -999.9, -9999.99, -32767])
def test_clean_keeps_no_data_heights_but_does_not_sample_them(height, dtype):
    points = sample_cube_faces(0).astype(dtype)
    points[300:, 2] = height
    rows = clean(points)
    assert rows.kept.all()
    assert rows.sample.tolist() == list(range(300))


def test_clean_keeps_unusable_rows_but_does_not_sample_them():
    points = sample_cube_faces(0)
    points[0] = np.nan
    rows = clean(points, usable=np.arange(len(points)) < 300)
    assert np.flatnonzero(~rows.kept).tolist() == [0]
    assert rows.sample.tolist() == list(range(1, 300))
    assert rows.distinct == 299
