"""E57 scans, their poses and their field types."""

import sys

import numpy as np
import pytest

from pointmend import io
from pointmend.errors import InputError
from tests.io.samples import COLORS, POINTS, QUARTER_ROTATION, save_file

COLOR_FIELDS = ("colorRed", "colorGreen", "colorBlue")


def test_read_e57_without_pye57_names_package(tmp_path, monkeypatch, run_failing_command):
    monkeypatch.setitem(sys.modules, "pye57", None)
    path = save_file(tmp_path / "a.e57", "ASTM-E57")
    line = run_failing_command("complete", path, "-o", tmp_path / "a.ply")
    assert line.endswith("a.e57: reading E57 needs pye57 (the extra e57): pip install pye57")


@pytest.fixture
def two_scan_path(tmp_path):
    """A posed scan with colors, whose first ten points are invalid, and one with intensities."""
    pye57 = pytest.importorskip("pye57")
    xyz = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), POINTS.T.astype(float), strict=True))
    rgb = dict(zip(COLOR_FIELDS, COLORS.T, strict=True))
    path = tmp_path / "é.e57"
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw(
            xyz | rgb | {"cartesianInvalidState": np.repeat([2, 0], 10)},
            rotation=np.array([1, 0, 0, 1]) / 2**0.5,
            translation=np.array([5e5, 5e6, 30]),
        )
        file.write_scan_raw(xyz | {"intensity": POINTS[:, 0]})
    return path


def test_read_e57_with_two_scans_applies_poses_and_drops_invalid_points(two_scan_path):
    cloud = io.read_cloud(two_scan_path)
    expected = np.r_[POINTS[10:] @ QUARTER_ROTATION.T + (5e5, 5e6, 30), POINTS]
    np.testing.assert_allclose(cloud.points, expected, rtol=0, atol=1e-8)
    assert (cloud.up, cloud.viewpoint) == ("z", None)
    assert np.array_equal(cloud.attributes["color"], np.r_[COLORS[10:], np.zeros((20, 3))])
    assert np.array_equal(cloud.attributes["intensity"][10:], POINTS[:, 0])


def test_read_e57_with_truncated_file_raises(two_scan_path):
    two_scan_path.write_bytes(two_scan_path.read_bytes()[:-1024])
    with pytest.raises(InputError, match="truncated"):
        io.read_cloud(two_scan_path)


def test_read_e57_decodes_spherical_coordinates_12_bit_colors_and_int64(tmp_path):
    pye57 = pytest.importorskip("pye57")
    libe57 = pye57.libe57
    fields = {
        "sphericalRange": np.array([2.0, 3]),
        "sphericalAzimuth": np.array([np.pi / 2, 0]),
        "sphericalElevation": np.array([0, np.pi / 2]),
        "timeStamp": np.array([2**60 + 1, 5], "q"),
        **{name: np.array([4095, 0], "H") for name in COLOR_FIELDS},
    }
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        image = file.image_file
        prototype = libe57.StructureNode(image)
        buffers = libe57.VectorSourceDestBuffer()
        for name, values in fields.items():
            if values.dtype == float:
                prototype.set(name, libe57.FloatNode(image, 0.0))
            else:
                prototype.set(name, libe57.IntegerNode(image, 0, 0, int(values.max())))
            buffers.append(libe57.SourceDestBuffer(image, name, values, 2, True, True))
        limits = libe57.StructureNode(image)
        limits.set("colorRedMaximum", libe57.IntegerNode(image, 4095))
        point_vector = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
        scan = libe57.StructureNode(image)
        scan.set("colorLimits", limits)
        scan.set("points", point_vector)
        file.data3d.append(scan)
        writer = point_vector.writer(buffers)
        writer.write(2)
        writer.close()

    cloud = io.read_cloud(tmp_path / "a.e57")
    np.testing.assert_allclose(cloud.points, [[0, 2, 0], [0, 0, 3]], atol=1e-12)
    assert cloud.colors_as(np.uint8).tolist() == [[255] * 3, [0] * 3]
    assert cloud.attributes["timeStamp"].tolist() == [2**60 + 1, 5]
