"""Round trips of points, attributes and metadata through every format."""

import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pypcd4
import pytest
import trimesh
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pointmend import io
from pointmend.io.formats import records
from pointmend.structures import PointCloud
from tests.io.samples import write_and_read

RNG = np.random.default_rng(0)
POINTS = RNG.random((40, 3), np.float32)
NORMALS = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
COLORS = RNG.integers(0, 256, (40, 3), np.uint8)
ATTRIBUTES = {
    "color": COLORS,
    "normal": NORMALS,
    "intensity": RNG.random(40, np.float32),
    "label": RNG.integers(-9, 9, 40, np.int16),
    "time": 1.7e9 + RNG.random(40),
    "features": RNG.random((40, 5), np.float32),
    "measured": np.arange(40) < 30,
}
CLOUD = PointCloud(POINTS, ATTRIBUTES)
TYPED_SUFFIXES = [".ply", ".pcd", ".npz", ".h5", ".las", ".laz"]
LONG_WKT = 'PROJCS["Grid, zone 1",' + 'PARAMETER["höhe 100%", 1],\n' * 90 + "]"


@st.composite
def draw_points(draw):
    bit_count = draw(st.sampled_from([32, 64]))
    values = st.floats(allow_nan=False, allow_infinity=False, width=bit_count)
    return draw(arrays(f"float{bit_count}", (draw(st.integers(1, 5)), 3), elements=values))


@pytest.mark.parametrize("suffix", [*sorted(set(io.WRITERS) - {".las", ".laz"}), ".PLY"])
@given(draw_points())
@example(points=np.array([[0, 0, 0]] * 4 + [[8e-6, 0, 0]]))  # the last row is not a total
def test_write_points_round_trip_is_exact(tmp_path, suffix, points):
    path = tmp_path / f"é x{suffix}"
    io.write_points(path, points)
    assert np.array_equal(io.read_points(path).astype(points.dtype), points)


def test_write_points_failing_midway_keeps_old_file(tmp_path, monkeypatch):
    def save_partially(stream, _):
        stream.write(b"half")
        raise ZeroDivisionError

    io.write_points(tmp_path / "a.npy", POINTS)
    monkeypatch.setattr(np, "save", save_partially)
    with pytest.raises(ZeroDivisionError):
        io.write_points(tmp_path / "a.npy", POINTS + 1)
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]
    assert np.array_equal(io.read_points(tmp_path / "a.npy"), POINTS)


@pytest.mark.parametrize("suffix", [*TYPED_SUFFIXES, ".csv", ".asc"])
def test_write_cloud_round_trip_preserves_every_attribute(tmp_path, suffix):
    warnings, actual = write_and_read(tmp_path / f"a{suffix}", CLOUD)
    assert not any("omitted" in warning for warning in warnings)
    np.testing.assert_allclose(actual.points, POINTS, rtol=0, atol=1e-9)
    assert np.array_equal(actual.colors_as(np.uint8), COLORS)
    for name in ATTRIBUTES.keys() - {"color"}:
        values = actual.attributes[name]
        assert np.array_equal(values.astype(ATTRIBUTES[name].dtype), ATTRIBUTES[name]), name
        assert values.dtype == ATTRIBUTES[name].dtype or suffix not in TYPED_SUFFIXES
        assert values.flags.c_contiguous
        assert values.flags.writeable


@pytest.mark.parametrize("suffix", io.WRITERS)
def test_write_cloud_warns_of_exactly_what_is_omitted(tmp_path, suffix):
    attributes = ATTRIBUTES | {"species": np.array(["oak", "élm"] * 20)}
    cloud = PointCloud(POINTS, attributes, crs="EPSG:32632", viewpoint=np.array([1.0, 2, 3]))
    warnings, actual = write_and_read(tmp_path / f"a{suffix}", cloud)
    omissions = " ".join(warning for warning in warnings if "omitted" in warning)
    for name in attributes:
        assert (name in omissions) != (name in actual.attributes), name
    assert ("coordinate system" in omissions) != (actual.crs == cloud.crs)
    assert ("viewpoint" in omissions) != np.array_equal(actual.viewpoint, cloud.viewpoint)


@pytest.mark.parametrize("suffix", io.WRITERS)
def test_write_cloud_with_only_points_adds_no_warning_or_metadata(tmp_path, suffix):
    warnings, actual = write_and_read(tmp_path / f"a{suffix}", PointCloud(POINTS))
    assert warnings == []
    assert (actual.crs, actual.viewpoint, actual.degrees) == (None, None, False)
    assert actual.up == ("z" if suffix in (".las", ".laz") else None)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npz", ".h5"])
def test_write_cloud_without_metadata_fields_preserves_metadata_as_text(tmp_path, suffix):
    viewpoint = np.array([0.1, 2e-7, 3])
    cloud = PointCloud(POINTS[:3], crs=LONG_WKT, up="-y", viewpoint=viewpoint, degrees=True)
    _, actual = write_and_read(tmp_path / f"a{suffix}", cloud)
    assert (actual.crs, actual.up, actual.degrees, actual.attributes) == (LONG_WKT, "-y", True, {})
    assert np.array_equal(actual.viewpoint, viewpoint)


@pytest.mark.parametrize("suffix", [*TYPED_SUFFIXES, ".csv", ".asc", ".pts"])
@pytest.mark.parametrize("colors", [COLORS / 255, COLORS * np.uint16(257), COLORS * np.uint16(256)])
def test_write_cloud_with_any_color_range_preserves_colors(tmp_path, suffix, colors):
    cloud = PointCloud(POINTS, {"color": colors})
    warnings, actual = write_and_read(tmp_path / f"a{suffix}", cloud)
    assert warnings == []
    assert np.array_equal(actual.colors_as(np.uint8), COLORS)


def test_write_cloud_rounding_colors_warns(tmp_path):
    cloud = PointCloud(POINTS, {"color": COLORS * np.uint16(256) + 7})
    assert "8 bits" in io.write_cloud(tmp_path / "a.ply", cloud)[0]


@pytest.mark.parametrize("suffix", [*TYPED_SUFFIXES, ".csv", ".asc"])
def test_write_cloud_with_reserved_or_invalid_names_loses_no_values(tmp_path, suffix):
    names = ["x", "Z", "red", "rgb", "a b", "a_b", "é/", "data", "file", "up", "n" * 40, "n" * 41]
    attributes = {name: np.full(40, 0.5 + index) for index, name in enumerate(names)}
    cloud = PointCloud(POINTS, attributes | {"color": COLORS})
    _, actual = write_and_read(tmp_path / f"a{suffix}", cloud)
    np.testing.assert_allclose(actual.points, POINTS, atol=1e-7)
    assert np.array_equal(actual.colors_as(np.uint8), COLORS)
    first_values = [values[0] for values in actual.attributes.values() if values.dtype == float]
    assert sorted(filter(None, first_values)) == [values[0] for values in attributes.values()]


@pytest.mark.parametrize("name", ["color", "normal", "measured", "other"])
def test_write_cloud_with_wrong_attribute_shape_raises(tmp_path, name):
    with pytest.raises(ValueError, match=f"{name} must have one value for each"):
        io.write_cloud(tmp_path / "a.ply", PointCloud(POINTS, {name: np.ones((39, 3))}))


def test_write_cloud_output_is_read_by_other_libraries(tmp_path):
    cloud = replace(CLOUD, crs=LONG_WKT, up="z")
    for suffix in (".ply", ".pcd", ".h5", ".csv"):
        io.write_cloud(tmp_path / f"a{suffix}", cloud)
    ply = trimesh.load(tmp_path / "a.ply")
    assert np.array_equal(ply.vertices, POINTS)
    assert np.array_equal(ply.colors[:, :3], COLORS)
    pcd = pypcd4.PointCloud.from_path(tmp_path / "a.pcd")
    assert np.array_equal(pcd.numpy(("x", "y", "z")), POINTS)
    assert np.array_equal(pcd.numpy(("normal_x", "normal_y", "normal_z")), NORMALS)
    assert np.array_equal(pypcd4.PointCloud.decode_rgb(pcd.pc_data["rgb"].copy()), COLORS)
    with h5py.File(tmp_path / "a.h5") as file:
        assert np.array_equal(file["label"], ATTRIBUTES["label"])
    table = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)
    assert np.array_equal(table["time"], ATTRIBUTES["time"])


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_round_trip_is_independent_of_block_size(tmp_path, monkeypatch, suffix):
    _, expected = write_and_read(tmp_path / f"a{suffix}", CLOUD)
    monkeypatch.setattr(records, "BYTES_PER_BLOCK", 400)
    _, actual = write_and_read(tmp_path / f"b{suffix}", CLOUD)
    np.testing.assert_equal(vars(actual), vars(expected))
    assert (tmp_path / f"a{suffix}").read_bytes() == (tmp_path / f"b{suffix}").read_bytes()


def test_read_cloud_with_nan_rows_drops_their_attributes(tmp_path):
    points = POINTS.copy()
    points[::2, 1] = np.nan
    _, actual = write_and_read(tmp_path / "a.ply", replace(CLOUD, points=points))
    expected = {name: values[1::2] for name, values in ATTRIBUTES.items()}
    np.testing.assert_equal(actual.attributes, expected)


def test_ply_and_csv_import_no_format_library(tmp_path):
    code = """
import sys
from pointmend import io
for path in ["a.ply", "a.csv"]:
    io.write_points(path, [[1, 2, 3]])
    io.read_cloud(path)
print(*{"laspy", "trimesh", "h5py", "pye57", "pypcd4", "plyfile"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b""
