"""PLY's lists, comments and types."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointmend import io
from pointmend.structures import PointCloud
from tests.io.samples import (
    COLORS,
    PLY_LIST,
    PLY_XYZ,
    POINTS,
    encode_ply_mesh,
    save_file,
    write_and_read,
)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@given(st.lists(st.lists(st.integers(0, 19), max_size=5), min_size=1, max_size=5), st.booleans())
def test_read_ply_with_any_polygon_sizes_splits_each(tmp_path, encoding, polygons, faces_first):
    path = save_file(tmp_path / "a.ply", encode_ply_mesh(polygons, encoding, faces_first))
    vertices, faces = io.read_mesh(path)
    assert np.array_equal(vertices, POINTS)
    assert np.array_equal(io.read_points(path), POINTS)
    sources = [polygon for polygon in polygons for _ in polygon[2:]]
    for face, polygon in zip(faces.tolist(), sources, strict=True):
        assert face == polygon if len(polygon) == 3 else set(face) <= set(polygon)


def test_ply_round_trip_keeps_comments_wide_colors_and_uniform_lists(tmp_path):
    colors = "".join(f"property ushort diffuse_{channel}\n" for channel in ("red", "green", "blue"))
    text = (
        f"ply\nformat ascii 1.0\ncomment shift 5 6 7\nelement vertex 2\n{PLY_XYZ}{colors}{PLY_LIST}"
        "property list uchar int views\nend_header\n1 2 3 1 2 999 2 5 6 0\n4 5 6 1 2 3 2 7 8 1 9\n"
    )
    cloud = io.read_cloud(save_file(tmp_path / "a.ply", text))
    expected = {"color": [[1, 2, 999], [1, 2, 3]], "q": [[5, 6], [7, 8]]}
    assert {name: values.tolist() for name, values in cloud.attributes.items()} == expected

    warnings, actual = write_and_read(tmp_path / "b.ply", cloud)
    assert "lists named views" in warnings[-1]
    np.testing.assert_equal(actual.attributes, cloud.attributes)
    assert b"comment shift 5 6 7\n" in (tmp_path / "b.ply").read_bytes()


def test_write_ply_with_int64_warns_only_if_rounded(tmp_path):
    indices = np.arange(len(POINTS))
    attributes = {"small": indices, "large": indices + 2**40}
    warnings, actual = write_and_read(tmp_path / "a.ply", PointCloud(POINTS, attributes))
    assert warnings == []
    np.testing.assert_equal(actual.attributes, attributes)
    cloud = PointCloud(POINTS, {"ns": indices + 2**60})
    assert "ns is rounded" in io.write_cloud(tmp_path / "a.ply", cloud)[0]


def test_ply_round_trip_of_large_cloud_allocates_one_copy(tmp_path):
    cloud = PointCloud(np.tile(POINTS, (50_000, 1)), {"color": np.tile(COLORS, (50_000, 1))})
    tracemalloc.start()
    try:
        write_and_read(tmp_path / "a.ply", cloud)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1.3 * (tmp_path / "a.ply").stat().st_size
