import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from pointmend.geometry.intersections import find_intersecting_faces, move_without_intersections
from pointmend.inference.meshing.mesh_smoothing import build_averaging_matrix
from pointmend.structures import Mesh
from tests.geometry.helpers import have_common_point

TRIANGLE = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_find_intersecting_faces_matches_reference(seed):
    rng = np.random.default_rng(seed)
    corners = rng.random((7, 1, 3)) * (1.5, 0.3, 0.3) + rng.normal(0, 0.2, (7, 3, 3))
    expected = np.zeros(7, bool)
    for first, second in zip(*np.triu_indices(7, 1), strict=True):
        expected[[first, second]] |= have_common_point(corners[first], corners[second])
    mesh = Mesh(corners.reshape(-1, 3), np.arange(21).reshape(-1, 3))
    assert np.array_equal(find_intersecting_faces(mesh), expected)


@pytest.mark.parametrize(
    ("vertices", "face", "expected"),
    [
        ([[0.6, 0.6, 0], [1, 0.6, 0], [0.6, 1, 0]], [3, 4, 5], False),
        ([[0.4, 0.4, 0], [1, 0.4, 0], [0.4, 1, 0]], [3, 4, 5], True),
        ([[-1, 0, 0], [0, -1, 0]], [0, 3, 4], False),
        ([[0.3, 0.3, -1], [0.3, 0.3, 1]], [0, 3, 4], True),
        ([[1, 1, 0]], [2, 1, 3], False),
    ],
    ids=["coplanar", "overlapping", "common_vertex", "crossing_at_vertex", "common_edge"],
)
def test_find_intersecting_faces_handles_coplanar_and_adjacent_faces(vertices, face, expected):
    mesh = Mesh(np.array(TRIANGLE + vertices, float), np.array([[0, 1, 2], face]))
    assert find_intersecting_faces(mesh).tolist() == [expected, expected]


def test_move_without_intersections_shortens_only_moves_through_surface():
    sphere = trimesh.creation.icosphere(3)
    mesh = Mesh(np.array(sphere.vertices), np.array(sphere.faces))
    heights = mesh.vertices[:, 2]
    targets = 1.1 * mesh.vertices
    targets[heights > 0.95, 2] = -1.5
    assert find_intersecting_faces(Mesh(targets, mesh.faces)).any()

    result = move_without_intersections(mesh, targets, build_averaging_matrix(mesh))

    assert not find_intersecting_faces(result).any()
    is_distant = np.abs(heights) < 0.2
    np.testing.assert_allclose(result.vertices[is_distant], targets[is_distant], atol=1e-6)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_move_without_intersections_passes_search_of_all_faces(seed):
    sphere = trimesh.creation.icosphere(3)
    mesh = Mesh(np.array(sphere.vertices), np.array(sphere.faces))
    rng = np.random.default_rng(seed)
    is_moved = rng.random((len(mesh.vertices), 1)) < 0.05
    targets = mesh.vertices + is_moved * rng.normal(0, 0.15, mesh.vertices.shape)
    assert find_intersecting_faces(Mesh(targets, mesh.faces)).any()
    result = move_without_intersections(mesh, targets, build_averaging_matrix(mesh))
    assert not find_intersecting_faces(result).any()
