"""The row width of KITTI's and nuScenes' .bin files."""

import numpy as np
import pytest

from pointmend import io
from pointmend.errors import InputError
from tests.io.samples import POINTS, save_file


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("a.bin", {"intensity": np.linspace(0, 1, 200)}),
        ("a.bin", {"intensity": np.arange(200.0)}),
        ("a.pcd.bin", {"intensity": np.arange(200.0), "ring": np.arange(200) % 32}),
        ("renamed.bin", {"intensity": np.arange(200.0), "ring": np.arange(200) % 32}),
    ],
)
def test_read_bin_infers_four_or_five_columns(tmp_path, name, attributes):
    points = np.random.default_rng(0).normal(0, 9, (200, 3))
    rows = np.column_stack([points, *attributes.values()]).astype("<f4")
    cloud = io.read_cloud(save_file(tmp_path / name, rows.tobytes()))
    assert np.array_equal(np.column_stack([cloud.points, *cloud.attributes.values()]), rows)
    assert list(cloud.attributes) == list(attributes)
    assert cloud.up == "z"
    assert cloud.viewpoint.tolist() == [0, 0, 0]


def test_read_bin_with_three_kitti_points_returns_them(tmp_path):
    rows = np.c_[POINTS[:3], [0.1, 0.2, 0.3]].astype("<f4")
    assert np.array_equal(io.read_points(save_file(tmp_path / "a.bin", rows.tobytes())), POINTS[:3])


def test_read_bin_with_six_columns_raises(tmp_path):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.random((200, 3)), rng.integers(0, 256, (200, 3)) + 0.5].astype("<f4")
    with pytest.raises(InputError, match="rows of 6"):
        io.read_cloud(save_file(tmp_path / "a.bin", rows.tobytes()))


@pytest.mark.parametrize("convert", [np.float64, np.float32, np.rint])
def test_read_bin_with_float64_values_returns_them(tmp_path, convert):
    points = convert(np.random.default_rng(0).normal(0, 9, (200, 3)))
    rows = np.c_[points, np.linspace(0, 1, 200) if convert is not np.rint else np.ones(200)]
    cloud = io.read_cloud(save_file(tmp_path / "a.bin", rows.astype("<f8").tobytes()))
    assert np.array_equal(cloud.points, points)


def test_read_bin_with_three_float64_columns_names_type(tmp_path):
    rows = np.random.default_rng(0).random((201, 3))
    with pytest.raises(InputError, match="float64"):
        io.read_cloud(save_file(tmp_path / "a.bin", rows.tobytes()))


@pytest.mark.parametrize("dtype", ["<f4", "<f8"])
@pytest.mark.parametrize(("offset", "scale"), [(-0.5, 1), ((0, 0.4, 0.8), 0.2)])
def test_read_bin_with_three_columns_that_fill_rows_of_four_raises(tmp_path, dtype, offset, scale):
    rows = np.random.default_rng(0).random((400, 3)) * scale + offset
    with pytest.raises(InputError, match="rows of 3 float"):
        io.read_cloud(save_file(tmp_path / "a.bin", rows.astype(dtype).tobytes()))
