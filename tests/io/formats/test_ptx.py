"""PTX scans and their poses."""

import numpy as np

from pointmend import io
from tests.io.samples import COLORS, POINTS, QUARTER_ROTATION, format_lines, save_file

POSITION = (10, 20, 30)


def format_scan(rotation, position):
    """Format a scan of 3 x 7 rays: one without a return, then ``POINTS``."""
    transform = np.r_[np.c_[rotation.T, [0, 0, 0]], [[*position, 1]]]
    header = "3\n7\n" + format_lines([position, *rotation.T, *transform])
    return header + "0 0 0 0.5\n" + format_lines(np.c_[POINTS, np.full(20, 0.25), COLORS])


def test_read_ptx_with_one_scan_applies_its_pose(tmp_path):
    cloud = io.read_cloud(save_file(tmp_path / "a.ptx", format_scan(QUARTER_ROTATION, POSITION)))
    np.testing.assert_allclose(cloud.points, POINTS @ QUARTER_ROTATION.T + POSITION)
    assert cloud.up == "z"
    assert tuple(cloud.viewpoint) == POSITION
    np.testing.assert_equal(cloud.attributes, {"intensity": np.full(20, 0.25), "color": COLORS})


def test_read_ptx_with_two_scans_indexes_them_and_has_no_viewpoint(tmp_path):
    first_scan = format_scan(QUARTER_ROTATION, POSITION)
    second_scan = format_scan(np.eye(3), (0, 0, 0))
    first_points = io.read_points(save_file(tmp_path / "a.ptx", first_scan))
    cloud = io.read_cloud(save_file(tmp_path / "b.ptx", first_scan + second_scan))
    assert np.array_equal(cloud.points, np.r_[first_points, POINTS])
    assert cloud.viewpoint is None
    assert cloud.attributes["scan"].tolist() == [0] * 20 + [1] * 20
