"""PCD's encodings, padding, packed colors and precision."""

import struct

import lzf
import numpy as np
import pypcd4
import pytest

from pointmend import io
from pointmend.structures import PointCloud
from tests.io.samples import COLORS, POINTS, format_lines, save_file, write_and_read


def encode_fields(fields, encoding):
    """Encode arrays, each ``(N, K)``, as the data of a PCD file."""
    if encoding == "ascii":
        return format_lines(np.hstack([field.astype(float) for field in fields])).encode()
    if encoding == "binary":
        return np.hstack([np.ascontiguousarray(field).view("u1") for field in fields]).tobytes()
    data = b"".join(field.tobytes() for field in fields)
    compressed = lzf.compress(data, 2 * len(data))
    return struct.pack("<II", len(compressed), len(data)) + compressed


def test_read_pcd_compressed_by_pypcd4_returns_points(tmp_path):
    path = tmp_path / "a.pcd"
    points = np.tile(POINTS, (8, 1))
    pypcd4.PointCloud.from_xyz_points(points).save(path, pypcd4.Encoding.BINARY_COMPRESSED)
    assert b"binary_compressed" in path.read_bytes()
    assert np.array_equal(io.read_points(path), points)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_round_trip_with_padding_and_counts_keeps_attributes(tmp_path, encoding):
    rgba = COLORS.astype("<u4") @ np.array([2**16, 2**8, 1], "<u4") + np.uint32(128 << 24)
    padding = np.zeros((20, 4), "u1")
    fields = [*POINTS.T[:, :, None], padding, POINTS[:, :2] * 2, rgba[:, None]]
    header = (
        "FIELDS x y z _ _ C2C[<0.1] rgba\nSIZE 4 4 4 1 1 4 4\nTYPE F F F U U F U\n"
        f"COUNT 1 1 1 4 0 2 1\nWIDTH 20\nVIEWPOINT 1 2 3 0 1 0 0\nPOINTS 20\nDATA {encoding}\n"
    )
    path = save_file(tmp_path / "a.pcd", header.encode() + encode_fields(fields, encoding))
    expected = {"C2C[<0.1]": POINTS[:, :2] * 2, "color": COLORS, "alpha": np.full(20, 128)}

    cloud = io.read_cloud(path)
    assert np.array_equal(cloud.points, POINTS)
    np.testing.assert_equal(cloud.attributes, expected)
    _, actual = write_and_read(tmp_path / "b.pcd", cloud)
    assert b"VIEWPOINT 1 2 3 0 1 0 0\n" in (tmp_path / "b.pcd").read_bytes()
    np.testing.assert_equal(actual.attributes, expected)


@pytest.mark.parametrize(("axes", "up"), [([0, 1, 2], "-y"), ([2, 0, 1], None)])
def test_read_pcd_organized_in_camera_frame_has_y_down(tmp_path, axes, up):
    rows, columns = np.divmod(np.arange(48), 8)
    depths = 1 + np.random.default_rng(0).random((48, 1))
    points = np.c_[columns - 4, rows - 3, np.full(48, 9)] * depths
    header = "FIELDS x y z\nWIDTH 8\nHEIGHT 6\nPOINTS 48\nDATA ascii\n"
    path = save_file(tmp_path / "a.pcd", header + format_lines(points[:, axes]))
    assert io.read_cloud(path).up == up


@pytest.mark.parametrize(
    ("offset", "outlier", "item_size"),
    [(0, 0, 4), (5, 0, 4), (3400, 3400, 8), (5e6, 5e6, 8), (5e6, 0, 8)],
)
def test_write_pcd_uses_float64_only_if_needed(tmp_path, offset, outlier, item_size):
    points = np.random.default_rng(0).random((40, 3)).round(3) + offset
    points = np.r_[points, [[outlier] * 3]]
    warnings, actual = write_and_read(tmp_path / "a.pcd", PointCloud(points))
    assert actual.points.itemsize == item_size
    assert ["Open3D" in warning for warning in warnings] == ([True] if item_size == 8 else [])
    np.testing.assert_allclose(actual.points, points, rtol=0, atol=1e-6)
