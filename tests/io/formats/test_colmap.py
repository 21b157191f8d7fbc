"""COLMAP's sparse points."""

import struct

import numpy as np
import pytest

from pointmend import io
from tests.io.samples import COLORS, POINTS, format_lines, save_file

HEADER = "# POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[] as (IMAGE_ID, POINT2D_IDX)\n"


@pytest.mark.parametrize("name", ["points3D.txt", "renamed.txt", "points3D.bin"])
def test_read_colmap_with_varying_track_lengths_returns_points(tmp_path, name):
    text = HEADER if name == "renamed.txt" else ""
    data = struct.pack("<Q", len(POINTS))
    for index, (point, color) in enumerate(zip(POINTS, COLORS, strict=True)):
        row = [900 - 7 * index, *point, *color, 0.5]
        track = [3, 4] * (index % 4)
        text += format_lines([row + track])
        data += struct.pack(f"<Q3d3BdQ{len(track)}i", *row, len(track) // 2, *track)

    cloud = io.read_cloud(save_file(tmp_path / name, data if name.endswith(".bin") else text))
    assert np.array_equal(cloud.points, POINTS)
    assert np.array_equal(cloud.attributes["color"], COLORS)
    assert cloud.attributes["POINT3D_ID"][1] == 893
    assert cloud.attributes["ERROR"][1] == 0.5
