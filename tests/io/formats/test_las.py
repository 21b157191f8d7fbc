"""LAS and LAZ: exact round trips, valid records for added points, and corrupt sizes."""

import struct
import tracemalloc
from dataclasses import replace

import laspy
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList

from pointmend import io
from pointmend.errors import InputError
from pointmend.io.formats.las import reader
from pointmend.structures import PointCloud
from tests.io.samples import write_and_read

UTM_WKT = 'PROJCS["UTM 32N",GEOGCS["WGS 84"],AUTHORITY["EPSG","32632"]]'
POINTS = np.random.default_rng(0).random((30, 3))
EXTRA_BYTES_RECORD_ID = 4
# Byte offsets of fields in the header.
VERSION_FIELD = 24
POINT_DATA_FIELD = 96
VLR_COUNT_FIELD = 100
POINT_SIZE_FIELD = 105
FIRST_EVLR_FIELD = 235
EVLR_COUNT_FIELD = 243
POINT_COUNT_FIELD = 247


def make_las_data(format_id, version="1.4"):
    """Create a file's content with extra bytes, custom records and 30 points of random bytes."""
    header = laspy.LasHeader(point_format=format_id, version=version)
    header.scales = np.array([0.001, 0.001, 0.00025])
    header.offsets = np.array([5e5, 5.4e6, -3.3])
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams(
                "Echo width", "u2", scales=np.array([0.1]), offsets=np.array([7.0])
            ),
            laspy.ExtraBytesParams("triple", "3i2"),
            *(laspy.ExtraBytesParams(f"normal {axis}", "i1") for axis in "xyz"),
        ]
    )
    header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", UTM_WKT.encode() + b"\0"))
    header.vlrs.append(laspy.VLR("maker", 7, "settings", b"\1\2\3"))
    header.file_source_id = 44
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(30, header=header))
    point_bytes = data.points.array.view(np.uint8)
    point_bytes[:] = np.random.default_rng(format_id).integers(0, 256, point_bytes.shape)
    for name in data.points.array.dtype.names:
        if data.points.array[name].dtype.kind == "f":
            data.points.array[name] = POINTS[:, 0]
    data.synthetic = np.zeros(30, np.uint8)
    if format_id >= 9:  # the compressor confuses the waveform packets of several channels
        data.scanner_channel = np.zeros(30, np.uint8)
    if version == "1.4":
        data.evlrs = VLRList([laspy.VLR("maker", 8, "log", b"x" * 70_000)])
    return data


def append_filled_points(cloud, points):
    """Append points whose attributes, ``measured`` among them, are zero."""
    attributes = {"measured": np.ones(len(cloud), bool)} | cloud.attributes
    attributes = {
        name: np.concatenate([values, np.zeros((len(points), *values.shape[1:]), values.dtype)])
        for name, values in attributes.items()
    }
    return replace(cloud, points=np.r_[cloud.points, points], attributes=attributes)


def list_vlr_contents(vlrs):
    return [
        (vlr.user_id, vlr.record_id, vlr.record_data_bytes())
        for vlr in vlrs or ()
        if vlr.record_id != EXTRA_BYTES_RECORD_ID
    ]


def read_field(path, struct_format, offset):
    return struct.unpack_from(struct_format, path.read_bytes(), offset)[0]


def overwrite_field(path, struct_format, offset, value):
    data = bytearray(path.read_bytes())
    struct.pack_into(struct_format, data, offset, value)
    path.write_bytes(data)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(
    ("format_id", "version"),
    [(1, "1.1"), (3, "1.2"), (5, "1.3"), *((format_id, "1.4") for format_id in (0, 6, 7, 8, 10))],
)
def test_las_round_trip_keeps_measured_bytes(tmp_path, monkeypatch, suffix, format_id, version):
    monkeypatch.setattr(reader, "POINTS_PER_BATCH", 16)
    monkeypatch.setattr(reader, "POINTS_PER_BLOCK", 7)
    source = make_las_data(format_id, version)
    source.write(tmp_path / f"a{suffix}")

    cloud = io.read_cloud(tmp_path / f"a{suffix}")
    assert (cloud.crs, cloud.up, cloud.degrees) == (UTM_WKT, "z", False)
    assert np.array_equal(cloud.points, source.xyz)
    assert np.array_equal(cloud.attributes["Echo width"], source["Echo width"])
    assert cloud.attributes["normal"].shape == (30, 3)

    output_path = tmp_path / f"b{suffix}"
    assert io.write_cloud(output_path, append_filled_points(cloud, cloud.points[:5] + 1)) == []
    actual = laspy.read(output_path)
    assert actual.points.array[:30].tobytes() == source.points.array.tobytes()
    assert (str(actual.header.version), actual.point_format.id) == (version, format_id)
    assert actual.header.file_source_id == 44
    assert np.array_equal(actual.header.scales, source.header.scales)
    assert np.array_equal(actual.header.offsets, source.header.offsets)
    assert list_vlr_contents(actual.vlrs) == list_vlr_contents(source.vlrs)
    assert list_vlr_contents(actual.evlrs) == list_vlr_contents(source.evlrs)
    for name in ("synthetic", "return_number", "number_of_returns"):
        assert np.array_equal(actual[name][30:], [1] * 5)
    assert io.read_cloud(output_path).attributes["measured"].sum() == 30


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_las_round_trip_keeps_georeferenced_precision(tmp_path, suffix):
    points = np.random.default_rng(0).random((50, 3)) * 30 + (665_187, 5_648_349, 240)
    io.write_points(tmp_path / f"a{suffix}", points)
    np.testing.assert_allclose(io.read_points(tmp_path / f"a{suffix}"), points, atol=1e-7, rtol=0)


def test_las_with_8_bit_colors_keeps_their_values_in_las_and_ply(tmp_path):
    colors = (POINTS * 255).astype(np.uint8)
    source = make_las_data(3, "1.2")
    source.red, source.green, source.blue = colors.T
    source.write(tmp_path / "a.las")
    cloud = io.read_cloud(tmp_path / "a.las")

    io.write_cloud(tmp_path / "b.las", cloud)
    assert np.array_equal(laspy.read(tmp_path / "b.las").red, source.red)
    warnings, actual = write_and_read(tmp_path / "b.ply", cloud)
    assert "records" in warnings[-1]
    assert np.array_equal(actual.attributes["color"], colors)


def test_write_las_with_new_attributes_extends_copy_of_source_header(tmp_path):
    make_las_data(1, "1.1").write(tmp_path / "a.las")
    cloud = io.read_cloud(tmp_path / "a.las")
    cloud.attributes |= {"color": np.full((30, 3), 255, np.uint8), "uncertainty": POINTS[:, 0]}
    assert io.write_cloud(tmp_path / "b.las", cloud) == []
    actual = laspy.read(tmp_path / "b.las")
    assert actual.point_format.id == 3
    assert actual.red[0] == 65535
    assert np.array_equal(actual.uncertainty, POINTS[:, 0])
    assert np.array_equal(actual.triple, cloud.attributes["triple"])
    assert "uncertainty" not in cloud.headers["las"].header.point_format.dimension_names


@pytest.mark.parametrize(
    ("attributes", "format_id"),
    [
        ({}, 0),
        ({"scalar_Intensity": np.arange(30.0), "Classification": np.arange(30)}, 0),
        ({"gps_time": POINTS[:, 0], "color": POINTS}, 3),
        ({"classification": np.arange(30) + 40}, 6),
        ({"nir": np.arange(30)}, 8),
    ],
)
def test_write_las_without_source_uses_standard_fields(tmp_path, attributes, format_id):
    assert io.write_cloud(tmp_path / "a.las", PointCloud(POINTS, attributes)) == []
    actual = laspy.read(tmp_path / "a.las")
    assert actual.point_format.id == format_id
    assert list(actual.point_format.extra_dimension_names) == []
    assert actual.header.number_of_points_by_return[0] == 30
    for name in attributes.keys() - {"color"}:
        assert np.array_equal(actual[name.lower().removeprefix("scalar_")], attributes[name])


def test_write_las_with_float_intensity_scales_it_and_keeps_original(tmp_path):
    cloud = PointCloud(POINTS, {"intensity": np.linspace(0, 1, 30)})
    for name in ("a.las", "b.las"):  # without a source header, then with one
        warnings, cloud = write_and_read(tmp_path / name, cloud)
        assert "intensity_" in warnings[0]
        assert laspy.read(tmp_path / name).intensity[-1] == 65535
        assert np.array_equal(cloud.attributes["intensity"], np.linspace(0, 1, 30))


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_write_las_with_colon_in_attribute_name_round_trips(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    warnings, cloud = write_and_read(path, PointCloud(POINTS, {"Velocity:0": POINTS[:, 0]}))
    assert warnings == []
    assert np.array_equal(cloud.attributes["Velocity:0"], POINTS[:, 0])

    # Another program's file may have the colon in the name of its extra bytes.
    io.write_cloud(path, PointCloud(POINTS, {"Velocity_0": POINTS[:, 0]}))
    path.write_bytes(path.read_bytes().replace(b"Velocity_0", b"Velocity:0"))
    _, cloud = write_and_read(tmp_path / f"b{suffix}", io.read_cloud(path))
    assert np.array_equal(cloud.attributes["Velocity:0"], POINTS[:, 0])


@pytest.mark.parametrize(
    ("crs", "degrees"),
    [
        (UTM_WKT, False),
        ("EPSG:32632", False),
        ("EPSG:25832+7837", False),
        ("EPSG:4326", True),
        ('GEOGCS["WGS 84"]', True),
        ('COMPOUNDCRS["a",GEOGCRS["b"],VERTCRS["c"]]', True),
    ],
)
def test_write_las_stores_and_replaces_crs(tmp_path, crs, degrees):
    _, cloud = write_and_read(tmp_path / "a.laz", PointCloud(POINTS, crs=crs))
    assert (cloud.crs, cloud.degrees) == (crs, degrees)
    _, cloud = write_and_read(tmp_path / "b.laz", replace(cloud, crs="EPSG:2056", degrees=False))
    assert cloud.crs == "EPSG:2056"


@pytest.mark.parametrize(("distance", "warning"), [(3e6, "moved"), (3e9, "scales and offsets")])
def test_write_las_with_point_beyond_int32_range_does_not_overflow(tmp_path, distance, warning):
    source = make_las_data(0)
    source.X = np.arange(30)
    source.write(tmp_path / "a.las")
    cloud = io.read_cloud(tmp_path / "a.las")
    cloud = append_filled_points(cloud, cloud.points[:1] + np.array((distance, 0, 0)))
    assert warning in io.write_cloud(tmp_path / "b.las", cloud)[0]
    actual = io.read_points(tmp_path / "b.las")
    np.testing.assert_allclose(actual, cloud.points, atol=distance * 1e-8)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(
    ("offset", "count"), [(VLR_COUNT_FIELD, 4e9), (EVLR_COUNT_FIELD, 4e9), (POINT_COUNT_FIELD, 9e7)]
)
def test_read_las_with_excessive_declared_count_raises(tmp_path, suffix, offset, count):
    path = tmp_path / f"a{suffix}"
    make_las_data(6).write(path)
    overwrite_field(path, "<I", offset, int(count))
    with pytest.raises(InputError, match="declares"):
        io.read_cloud(path)


def test_read_laz_with_huge_chunk_size_or_count_does_not_abort(tmp_path):
    path = tmp_path / "a.laz"
    io.write_points(path, POINTS)
    chunk_size_field = path.read_bytes().index(b"laszip encoded") + 64
    overwrite_field(path, "<I", chunk_size_field, 2**32 - 2)
    np.testing.assert_allclose(io.read_points(path), POINTS, atol=1e-9)

    table_offset = read_field(path, "<q", read_field(path, "<I", POINT_DATA_FIELD))
    overwrite_field(path, "<I", table_offset + 4, 2**32 - 2)
    with pytest.raises(InputError, match="corrupt"):
        io.read_points(path)


@pytest.mark.parametrize("field", ["item size", "layer size", "record length", "point count"])
def test_read_laz_with_corrupt_size_raises_before_allocating(tmp_path, monkeypatch, field):
    path = tmp_path / "a.laz"
    make_las_data(7).write(path)
    first_chunk = read_field(path, "<I", POINT_DATA_FIELD) + 8
    corruptions = {
        "item size": ("<H", path.read_bytes().index(b"laszip encoded") + 88, 60_000),
        "layer size": ("<I", first_chunk + read_field(path, "<H", POINT_SIZE_FIELD) + 4, 2**32 - 2),
        "record length": ("<Q", read_field(path, "<Q", FIRST_EVLR_FIELD) + 20, 2**32),
        "point count": ("<Q", POINT_COUNT_FIELD, 90_000_000),
    }
    overwrite_field(path, *corruptions[field])
    decompressor_calls = []  # tracemalloc does not see the decompressor's memory
    monkeypatch.setattr(laspy.LasReader, "read_points", lambda *_: decompressor_calls.append(True))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"a\.laz: is truncated"):
            io.read_cloud(path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 10**7
    assert not decompressor_calls


@pytest.mark.parametrize(("format_id", "version"), [(3, "1.2"), (7, "1.4")])
def test_read_laz_with_chunk_table_pointer_at_end_returns_points(tmp_path, format_id, version):
    path = tmp_path / "a.laz"
    make_las_data(format_id, version).write(path)
    expected = io.read_points(path)
    pointer_offset = read_field(path, "<I", POINT_DATA_FIELD)
    data = path.read_bytes()
    path.write_bytes(data + data[pointer_offset : pointer_offset + 8])
    overwrite_field(path, "<q", pointer_offset, -1)
    np.testing.assert_array_equal(io.read_points(path), expected)


@pytest.mark.parametrize("version", [(9, 2), (1, 77), (0, 0)])
def test_read_las_with_unknown_version_raises(tmp_path, version):
    io.write_points(tmp_path / "a.las", POINTS)
    data = bytearray((tmp_path / "a.las").read_bytes())
    data[VERSION_FIELD : VERSION_FIELD + 2] = version
    (tmp_path / "a.las").write_bytes(data)
    with pytest.raises(InputError, match=r"a\.las: .* is not a LAS version"):
        io.read_cloud(tmp_path / "a.las")


def test_write_las_with_version_too_old_for_point_format_raises_version(tmp_path):
    io.write_cloud(tmp_path / "a.las", PointCloud(POINTS, {"color": np.ones((30, 3), np.uint8)}))
    data = bytearray((tmp_path / "a.las").read_bytes())
    data[VERSION_FIELD + 1] = 1
    (tmp_path / "a.las").write_bytes(data)
    cloud = io.read_cloud(tmp_path / "a.las")
    del cloud.attributes["color"]
    _, actual = write_and_read(tmp_path / "b.las", cloud)
    assert np.array_equal(actual.points, cloud.points)


@pytest.mark.parametrize("crs", [None, UTM_WKT, "EPSG:32632"])
def test_write_las_sets_wkt_bit_exactly_for_formats_from_6(tmp_path, crs):
    attributes = {"classification": np.full(30, 64, np.uint8)}  # the legacy formats end at 31
    _, cloud = write_and_read(tmp_path / "a.las", PointCloud(POINTS, attributes, crs))
    header = laspy.read(tmp_path / "a.las").header
    assert header.global_encoding.wkt == (header.point_format.id >= 6) == (crs != "EPSG:32632")
    assert (cloud.crs, cloud.attributes["classification"][0]) == (crs, 64)
