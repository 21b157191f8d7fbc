"""Clouds in NPY, NPZ and HDF5 files."""

import h5py
import numpy as np
import pytest

from pointmend import io
from pointmend.errors import InputError
from pointmend.structures import Camera
from tests.io.samples import COLORS, save_file

POINTS = np.random.default_rng(0).random((40, 3), np.float32)
NORMALS = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
POINT_COLORS = np.tile(COLORS, (2, 1))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_npy_round_trip_keeps_extra_columns(tmp_path, is_transposed):
    table = np.c_[POINTS, NORMALS, POINT_COLORS]
    path = save_file(tmp_path / "a.npy", table.T if is_transposed else table)
    cloud = io.read_cloud(path)
    assert np.array_equal(cloud.points, POINTS)
    np.testing.assert_equal(cloud.attributes, {"normal": NORMALS, "color": POINT_COLORS})
    assert io.write_cloud(tmp_path / "b.npy", cloud) == []
    assert np.array_equal(np.load(tmp_path / "b.npy"), table)
    assert np.array_equal(io.read_points(path, (4, 5, 6)), NORMALS)


def test_read_npy_with_leading_counter_skips_it(tmp_path):
    path = save_file(tmp_path / "a.npy", np.c_[np.arange(40), POINTS])
    assert np.array_equal(io.read_points(path), POINTS)


@pytest.mark.parametrize(
    "table",
    [
        np.arange(40).reshape(10, 4),
        np.c_[np.r_[np.zeros(99), 0.5], np.random.default_rng(0).random((100, 5))],
    ],
    ids=["line", "wall"],
)
def test_read_npy_with_regular_first_column_keeps_it_as_x(tmp_path, table):
    assert np.array_equal(io.read_cloud(save_file(tmp_path / "a.npy", table)).points, table[:, :3])


def test_read_npy_with_ambiguous_shape_raises(tmp_path):
    path = save_file(tmp_path / "a.npy", np.random.default_rng(0).random((8, 20)))
    with pytest.raises(InputError, match="rows or columns"):
        io.read_points(path)


def test_read_npy_with_pickled_objects_raises(tmp_path):
    with pytest.raises(InputError, match="Python objects"):
        io.read_points(save_file(tmp_path / "a.npy", POINTS.astype(object)))


@pytest.mark.parametrize(
    "arrays",
    [
        {"anything": POINTS},
        {"normals": -POINTS, "Points": POINTS},
        {"label": np.ones(len(POINTS)), "scan": POINTS[None]},
        dict(zip("xyz", POINTS.T, strict=True)),
    ],
)
def test_read_archive_finds_points_among_several_arrays(tmp_path, arrays):
    np.savez(tmp_path / "a.npz", **arrays)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(arrays)
    assert np.array_equal(io.read_points(tmp_path / "a.npz"), POINTS)
    assert np.array_equal(io.read_points(tmp_path / "a.h5"), POINTS)


def test_read_npz_keeps_per_point_arrays_and_reports_others_as_omitted(tmp_path):
    arrays = {"xyz": POINTS, "rgb": POINT_COLORS.astype(float), "normals": NORMALS}
    np.savez(tmp_path / "a.npz", **arrays, pose=np.eye(4), meta=np.array({"a": 1}))
    cloud = io.read_cloud(tmp_path / "a.npz")
    np.testing.assert_equal(cloud.attributes, {"color": POINT_COLORS, "normal": NORMALS})
    assert "the array pose, the array meta" in io.write_cloud(tmp_path / "b.npz", cloud)[0]


def test_read_npz_with_two_clouds_lists_them(tmp_path):
    np.savez(tmp_path / "a.npz", partial=POINTS, complete=POINTS)
    with pytest.raises(InputError, match="has: partial, complete"):
        io.read_points(tmp_path / "a.npz")


def test_read_hdf5_with_oversized_dataset_raises(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (10**10, 3), "f4", chunks=(10, 3))
    with pytest.raises(InputError, match="declares an array of shape"):
        io.read_points(tmp_path / "a.h5")


@pytest.mark.parametrize("layout", ["hwc", "chw", "batch_of_one", "npz"])
def test_read_organized_array_drops_empty_pixels_and_recovers_camera(tmp_path, layout):
    camera = Camera(30, 31, 15, 11, 32, 24)
    grid = camera.unproject(np.linspace(1, 2, 24 * 32).reshape(24, 32)).reshape(24, 32, 3)
    grid[0, 0] = 0
    grid[0, 1] = np.nan
    path = tmp_path / ("a.npz" if layout == "npz" else "a.npy")
    if layout == "npz":
        np.savez(path, points=grid, label=np.arange(24 * 32).reshape(24, 32))
    else:
        np.save(path, {"hwc": grid, "chw": grid.transpose(2, 0, 1)}.get(layout, grid[None]))
    cloud = io.read_cloud(path)
    assert np.array_equal(cloud.points, grid.reshape(-1, 3)[2:])
    assert (cloud.up, cloud.viewpoint.tolist()) == ("-y", [0, 0, 0])
    np.testing.assert_allclose(cloud.camera[:6], camera[:6], atol=1e-3)
    assert layout != "npz" or cloud.attributes["label"].tolist() == list(range(2, 24 * 32))


@pytest.mark.parametrize("shape", [(8, 100, 3), (3, 100, 3), (3, 3, 100), (2, 100, 6)])
def test_read_npy_with_batch_of_clouds_raises(tmp_path, shape):
    batch = np.random.default_rng(0).random(shape)
    with pytest.raises(InputError, match="needs one cloud"):
        io.read_cloud(save_file(tmp_path / "a.npy", batch))


@pytest.mark.parametrize(("chunks", "written_count"), [(None, 0), ((20, 3), 0), ((20, 3), 40)])
def test_read_hdf5_with_unwritten_points_raises(tmp_path, chunks, written_count):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("points", (99_000_000, 3), "f4", chunks=chunks)
        if written_count:
            dataset[:written_count] = POINTS
    with pytest.raises(InputError, match=r"\(99000000, 3\) whose data was not all written"):
        io.read_cloud(tmp_path / "a.h5")


def test_read_hdf5_keeps_sparse_attribute_and_skips_huge_unwritten_one(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("points", data=POINTS, chunks=(7, 2), compression="gzip")
        file.create_dataset("label", (40,), "i4", chunks=(10,))[0] = 5
        file.create_dataset("features", (40, 10**8), "f4")
    cloud = io.read_cloud(tmp_path / "a.h5")
    np.testing.assert_equal(cloud.attributes, {"label": [5] + [0] * 39})


@pytest.mark.parametrize(("crs", "degrees"), [("EPSG:4326", True), ("EPSG:32632", False)])
def test_read_npz_derives_degrees_from_crs(tmp_path, crs, degrees):
    np.savez(tmp_path / "a.npz", points=POINTS, crs=crs)
    assert io.read_cloud(tmp_path / "a.npz").degrees == degrees
