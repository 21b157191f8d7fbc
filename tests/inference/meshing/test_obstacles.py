import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from pointmend.geometry.intersections import find_intersecting_faces
from pointmend.inference.meshing.obstacles import Obstacles
from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.shapes.primitives import make_box
from tests.inference.meshing.fields import make_ball_field, sample_dense_volume

RADIUS = 0.3
BALL_VOLUME = 4 / 3 * np.pi * RADIUS**3


def sample_ball():
    return sample_dense_volume(make_ball_field((0, 0, 0, RADIUS)))


def make_sphere(center, radius):
    sphere = trimesh.creation.icosphere(3, radius)
    return Mesh(np.array(sphere.vertices + center), np.array(sphere.faces))


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_extract_mesh_subtracts_obstacle(seed):
    rng = np.random.default_rng(seed)
    direction = rng.normal(size=3)
    distance = rng.uniform(0.25, 0.55)
    obstacle = make_sphere(distance * direction / np.linalg.norm(direction), RADIUS)
    lens_volume = np.pi / 12 * (4 * RADIUS + distance) * (2 * RADIUS - distance) ** 2

    mesh = Obstacles([obstacle]).extract_mesh(sample_ball())

    assert trimesh.Trimesh(*mesh).is_watertight
    assert not find_intersecting_faces(join_meshes([mesh, obstacle])).any()
    assert mesh.volume() == pytest.approx(BALL_VOLUME - lens_volume, rel=0.04)


def test_extract_mesh_avoids_sheet_between_cells():
    sheet = make_box((0.105, 0.107), (-1, 1), (-1.1, 1))
    mesh = Obstacles([sheet]).extract_mesh(sample_ball())
    assert not find_intersecting_faces(join_meshes([mesh, sheet])).any()
    assert mesh.volume() > 0.85 * BALL_VOLUME


@pytest.mark.parametrize(("center", "radius"), [((0, 0, 0), 2), ((0.4, 0.4, 0), 0.2)])
def test_extract_mesh_keeps_shape_that_is_enclosed_or_apart(center, radius):
    mesh = Obstacles([make_sphere(center, radius)]).extract_mesh(sample_ball())
    assert mesh.volume() == pytest.approx(BALL_VOLUME, rel=0.01)
