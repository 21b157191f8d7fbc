import numpy as np
import pytest

from pointmend.inference.meshing.enclosure import (
    BasePlane,
    Enclosure,
    Extrusion,
    find_cut_plane,
    is_top_view,
)
from pointmend.structures.similarity import build_rotation_matrix

UP = np.array([0.0, 0, 1])
FLOOR = BasePlane(np.array([0, 0, -0.25]), UP)
SPACING = 0.014
QUERIES = np.array([[0, 0, 0], [0.2, 0.2, -0.22], [0.3, 0, 0], [0, 0, 0.3]])


def sample_cube_faces(*face_indices):
    """Sample faces of a cube with a side of 0.5, in the order -x, +x, -y, +y, -z, +z."""
    points = np.random.default_rng(0).uniform(-0.25, 0.25, (len(face_indices), 1300, 3))
    for face, index in zip(points, face_indices, strict=True):
        face[:, index // 2] = 0.25 if index % 2 else -0.25
    return points.reshape(-1, 3)


def test_enclosure_of_open_box_needs_base():
    points = sample_cube_faces(0, 1, 2, 3, 5)
    is_inside = Enclosure(points, SPACING, FLOOR).compute_depths(QUERIES) > 0
    assert is_inside.tolist() == [True, True, False, False]
    assert Enclosure(points, SPACING).compute_depths(QUERIES)[1] < 0


@pytest.mark.parametrize("tilt", [0, 0.12])
def test_find_cut_plane_recovers_missing_underside(tilt):
    rotation = build_rotation_matrix("x", tilt)
    plane = find_cut_plane(sample_cube_faces(0, 1, 2, 3, 5) @ rotation.T, SPACING, UP)
    np.testing.assert_allclose(plane.normal, rotation @ UP, atol=0.01)
    assert plane.compute_heights(np.zeros((1, 3))) == pytest.approx(0.25, abs=0.004)


@pytest.mark.parametrize(
    "face_indices",
    [(0, 1, 2, 3, 4, 5), (0, 1, 2, 3, 4), (0, 2, 5), (0, 1, 5), (5,), (0,)],
    ids=["closed", "open_top", "one_view", "arch", "sheet", "wall"],
)
def test_find_cut_plane_rejects_other_shapes(face_indices):
    assert find_cut_plane(sample_cube_faces(*face_indices), SPACING, UP) is None


def test_extrusion_fills_space_beneath_top_face():
    is_inside = Extrusion(sample_cube_faces(5), SPACING, FLOOR).compute_depths(QUERIES) > 0
    assert is_inside.tolist() == [True, True, False, False]


def test_is_top_view_needs_thin_scan_and_sensor_above():
    top = sample_cube_faces(5)
    assert is_top_view(top, 2 * UP, FLOOR)
    assert not is_top_view(top, np.array([2, 0, 1]), FLOOR)
    assert not is_top_view(top, np.full(3, np.nan), FLOOR)
    assert not is_top_view(sample_cube_faces(0, 5), 2 * UP, FLOOR)
