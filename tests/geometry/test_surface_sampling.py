import numpy as np
import pytest

from pointmend.geometry.surface_sampling import sample_surface, sample_surface_with_normals
from pointmend.structures import Mesh
from pointmend.synthetic.shapes.primitives import make_box

pytestmark = pytest.mark.slow

HALF_SIZE = np.array([0.1, 0.2, 0.3])
BOX = make_box(*zip(-HALF_SIZE, HALF_SIZE, strict=True))


def test_sample_surface_is_uniform_by_area():
    points = sample_surface(BOX, 100_000, np.random.default_rng(0))
    on_face = np.isclose(np.abs(points), HALF_SIZE, atol=1e-6)
    assert on_face.any(1).all()
    np.testing.assert_allclose(on_face.mean(0), np.array([6, 3, 2]) / 11, atol=0.01)
    np.testing.assert_allclose(points[on_face[:, 0], 1:].std(0), HALF_SIZE[1:] / 3**0.5, rtol=0.02)


@pytest.mark.parametrize("point_count", [1, 500])
def test_sample_surface_with_normals_matches_numpy(point_count):
    rng = np.random.default_rng(0)
    mesh = Mesh(rng.random((20, 3)), rng.integers(20, size=(60, 3)))  # some faces have no area
    points, normals = sample_surface_with_normals(mesh, point_count, np.random.default_rng(1))

    fractions, *weights = np.random.default_rng(1).random((3, point_count))
    areas = mesh.face_areas().cumsum()
    face_indices = areas.searchsorted(fractions * areas[-1], "right")
    low, high = np.sort(weights, 0)[..., None]
    a, b, c = mesh.vertices[mesh.faces[face_indices].T]
    np.testing.assert_allclose(points, low * a + (high - low) * b + (1 - high) * c)
    np.testing.assert_allclose(normals, mesh.face_normals()[face_indices])


def test_sample_surface_face_index_out_of_range_raises():
    with pytest.raises(ValueError, match="refer to its 10 vertices"):
        sample_surface(Mesh(BOX.vertices, BOX.faces + 5), 10, np.random.default_rng(0))
