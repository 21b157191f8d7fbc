"""Closing the holes of meshes."""

import numpy as np
import pytest
import trimesh
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pointmend import io
from pointmend.cli.main import main
from pointmend.errors import InputError
from pointmend.inference.repair import OpenMesh
from pointmend.inference.repair.collisions import CollisionTree, classify_pairs
from pointmend.structures import Mesh
from pointmend.structures.appearance import Appearance
from pointmend.structures.mesh import MeshMetadata, join_meshes


def convert_mesh(body):
    return Mesh(np.array(body.vertices), np.array(body.faces))


def crop_mesh(mesh, direction, limit):
    """Keep the faces whose centroid is below ``limit`` along ``direction``, and all vertices."""
    heights = mesh.vertices[mesh.faces].mean(1) @ direction / np.linalg.norm(direction)
    return Mesh(mesh.vertices, mesh.faces[heights < limit])


def assert_closed_extension(result, mesh):
    assert np.array_equal(
        result.vertices[result.faces[: len(mesh.faces)]], mesh.vertices[mesh.faces]
    )
    assert trimesh.Trimesh(*result, process=False).is_volume


def remove_ball(mesh, center, radius):
    """Keep the faces whose centroid is outside a ball."""
    distances = np.linalg.norm(mesh.vertices[mesh.faces].mean(1) - center, axis=1)
    return Mesh(mesh.vertices, mesh.faces[distances > radius])


def count_intersections(mesh):
    triangles = mesh.vertices[mesh.faces]
    rows, columns, _ = CollisionTree(triangles).find_intersections(triangles)
    return np.count_nonzero(rows < columns)


RING = convert_mesh(trimesh.creation.torus(1, 0.12, 60, 12))
SPHERE = convert_mesh(trimesh.creation.icosphere(3))
BOX = convert_mesh(trimesh.creation.box((1, 2, 2)))
CYLINDER = convert_mesh(trimesh.creation.cylinder(1, 2))
BUSHING = convert_mesh(trimesh.creation.annulus(0.5, 1, 2))


@pytest.mark.parametrize("solid", [BOX, CYLINDER, BUSHING], ids=["box", "cylinder", "bushing"])
def test_close_holes_with_missing_planar_face_restores_volume(solid):
    mesh = crop_mesh(solid, (0, 0, 1), 0.99)
    repaired = OpenMesh(mesh).close_holes()
    assert_closed_extension(repaired.mesh, mesh)
    assert repaired.closed_hole_count == 1
    assert repaired.volume.value == pytest.approx(solid.volume())


@settings(max_examples=15)
@given(st.tuples(st.integers(1, 9), st.integers(-9, 9), st.integers(-9, 9)), st.floats(0.7, 0.98))
def test_close_holes_with_cropped_sphere_continues_curvature(direction, limit):
    mesh = crop_mesh(SPHERE, direction, limit)
    repaired = OpenMesh(mesh).close_holes()
    assert_closed_extension(repaired.mesh, mesh)
    assert repaired.mesh.volume() == pytest.approx(SPHERE.volume(), rel=0.01)
    assert repaired.volume.lower <= SPHERE.volume() <= repaired.volume.upper


def test_close_holes_with_closed_mesh_returns_it_unchanged():
    repaired = OpenMesh(BUSHING).close_holes()
    assert np.array_equal(repaired.mesh.vertices, BUSHING.vertices)
    assert np.array_equal(repaired.mesh.faces, BUSHING.faces)
    assert repaired.describe_changes() == ["The mesh is already closed."]


@pytest.mark.parametrize("reversed_fraction", [0, 0.3, 1])
def test_close_holes_with_soup_welds_and_orients(reversed_fraction):
    triangles = SPHERE.vertices[crop_mesh(SPHERE, (1, 2, 3), 0.9).faces]
    rng = np.random.default_rng(0)
    is_reversed = rng.random(len(triangles)) < reversed_fraction
    triangles[is_reversed] = triangles[is_reversed, ::-1]
    corners = triangles.reshape(-1, 3) + rng.normal(0, 1e-8, (triangles.size // 3, 3))
    repaired = OpenMesh(Mesh(corners, np.arange(len(corners)).reshape(-1, 3))).close_holes()
    assert trimesh.Trimesh(*repaired.mesh, process=False).is_volume
    assert (repaired.closed_hole_count, repaired.reversed_face_count) == (1, is_reversed.sum())


def test_close_holes_with_cavity_keeps_its_winding():
    mesh = join_meshes([SPHERE, Mesh(SPHERE.vertices / 2, SPHERE.faces[:, ::-1])])
    assert OpenMesh(mesh).close_holes().mesh.volume() == pytest.approx(SPHERE.volume() * 7 / 8)


def test_close_holes_with_flap_on_rim_connects_it():
    is_removed = SPHERE.vertices[SPHERE.faces].mean(1)[:, 2] > 0.85
    shared_counts = np.isin(SPHERE.faces, SPHERE.faces[~is_removed]).sum(1)
    is_removed[np.argmax(is_removed & (shared_counts == 1))] = False
    mesh = Mesh(SPHERE.vertices, SPHERE.faces[~is_removed])
    assert_closed_extension(OpenMesh(mesh).close_holes().mesh, mesh)


@settings(max_examples=8)
@example(4.2644, 0.2366)  # a tooth of the rim overhangs
@given(st.floats(0, 6.28), st.floats(0.17, 0.3))
def test_close_holes_with_severed_ring_connects_its_ends(angle, radius):
    mesh = remove_ball(RING, (np.cos(angle), np.sin(angle), 0), radius)
    repaired = OpenMesh(mesh).close_holes()
    assert_closed_extension(repaired.mesh, mesh)
    assert (repaired.closed_hole_count, repaired.open_hole_count) == (1, 0)
    assert repaired.volume.value == pytest.approx(RING.volume(), rel=0.015)


@pytest.mark.parametrize(("has_board", "patch_count"), [(False, 1), (True, 2)])
def test_close_holes_with_facing_tubes_connects_them_only_across_free_space(has_board, patch_count):
    tube = crop_mesh(CYLINDER, (0, 0, 1), 0.99).moved(z=-1.25)
    parts = [tube, tube.turned("x", np.pi)] + has_board * [BOX.scaled((3, 1.5, 0.25))]
    repaired = OpenMesh(join_meshes(parts)).close_holes()
    assert repaired.closed_hole_count == patch_count
    gap_volume = 4.5 if has_board else CYLINDER.volume() / 4
    assert repaired.volume.value == pytest.approx(2 * CYLINDER.volume() + gap_volume)


@pytest.mark.parametrize("height", [1.02, 3])
def test_close_holes_with_obstacle_in_hole_clears_it_or_reports_intersection(height):
    obstacle = SPHERE.scaled((0.3, 0.3, 0.3)).moved(z=0.7)
    obstacle.vertices[:, 2] = np.interp(obstacle.vertices[:, 2], (0.4, 1), (0.4, height))
    repaired = OpenMesh(join_meshes([crop_mesh(SPHERE, (0, 0, 1), 0.85), obstacle])).close_holes()
    assert trimesh.Trimesh(*repaired.mesh, process=False).is_watertight
    is_intersecting = count_intersections(repaired.mesh) > 0
    assert is_intersecting == repaired.intersecting_patch_count == (height == 3)
    assert ("intersects itself" in " ".join(repaired.describe_changes())) == is_intersecting


def test_close_holes_with_loose_triangle_thickens_it():
    mesh = join_meshes([SPHERE, Mesh(1.2 + np.eye(3) / 10, np.array([[0, 1, 2]]))])
    repaired = OpenMesh(mesh).close_holes()
    assert_closed_extension(repaired.mesh, mesh)
    assert not count_intersections(repaired.mesh)
    assert repaired.volume.value == pytest.approx(SPHERE.volume(), rel=1e-5)


def test_close_holes_with_notch_in_plate_gives_range_that_includes_plate():
    plate = convert_mesh(trimesh.creation.icosphere(4)).scaled((1, 1, 0.1))
    volume = OpenMesh(remove_ball(plate, (0.9, 0, 0), 0.4)).close_holes().volume
    assert volume.value < plate.volume() < volume.upper < 1.2 * plate.volume()


def test_close_holes_with_flat_sheet_reports_no_volume():
    repaired = OpenMesh(crop_mesh(BOX, (0, 0, 1), -0.99)).close_holes()
    assert (len(repaired.mesh.faces), repaired.open_hole_count, repaired.volume) == (2, 1, None)


def test_close_holes_with_large_hole_follows_prediction():
    prediction = SPHERE.with_attributes({"uncertainty": np.full(len(SPHERE.vertices), 0.01)})
    mesh = crop_mesh(SPHERE, (1, 2, 3), -0.1)
    repaired = OpenMesh(mesh).close_holes(lambda cloud: prediction)
    assert_closed_extension(repaired.mesh, mesh)
    assert repaired.predicted_hole_count == 1
    assert repaired.volume.value == pytest.approx(SPHERE.volume(), rel=0.03)


def test_close_holes_with_steep_jagged_rim_fits_prediction_without_intersections():
    solid = SPHERE.scaled((1, 0.5, 0.7))
    prediction = solid.with_attributes({"uncertainty": np.full(len(solid.vertices), 0.2)})
    mesh = remove_ball(solid, (0.8, 0.2, 0.3), 0.9)
    repaired = OpenMesh(mesh).close_holes(lambda cloud: prediction)
    assert_closed_extension(repaired.mesh, mesh)
    assert (repaired.predicted_hole_count, count_intersections(repaired.mesh)) == (1, 0)
    assert repaired.volume.value == pytest.approx(solid.volume(), rel=0.03)


def test_close_holes_ignores_prediction_that_misses_rim():
    prediction = SPHERE.scaled(1.5).with_attributes({"uncertainty": np.zeros(len(SPHERE.vertices))})
    repaired = OpenMesh(crop_mesh(SPHERE, (1, 2, 3), 0.7)).close_holes(lambda cloud: prediction)
    assert repaired.predicted_hole_count == 0
    assert repaired.volume.value == pytest.approx(SPHERE.volume(), rel=0.01)


def test_close_holes_keeps_and_extends_colors_and_uvs():
    mesh = crop_mesh(SPHERE, (0, 0, 1), 0.9)
    uvs = mesh.vertices[mesh.faces, :2]
    colors = np.full((len(mesh.vertices), 3), (9, 80, 200), np.uint8)
    mesh = mesh.with_attributes({"color": colors}).with_appearance(Appearance(uvs=uvs))
    result = OpenMesh(mesh).close_holes().mesh
    assert (result.attributes["color"] == (9, 80, 200)).all()
    assert np.array_equal(result.appearance.uvs[: len(uvs)], uvs)
    np.testing.assert_allclose(result.appearance.uvs, result.vertices[result.faces, :2], atol=0.1)


@pytest.mark.parametrize(("unit", "height"), [(None, 2), ("ft", 0.6096)])
def test_close_holes_in_degrees_agrees_with_mesh_volume(unit, height):
    mesh = crop_mesh(BOX, (0, 0, 1), 0.99).scaled((1e-5, 1e-5, 1)).moved(9, 60, 0)
    repaired = OpenMesh(mesh.with_metadata(MeshMetadata(degrees=True, unit=unit))).close_holes()
    assert repaired.volume.value == pytest.approx(0.558 * 2.228 * height, rel=1e-3)
    assert repaired.mesh.volume() == pytest.approx(repaired.volume.value, rel=1e-5)


def test_open_mesh_without_area_raises():
    with pytest.raises(InputError, match="no face with an area"):
        OpenMesh(Mesh(np.zeros((3, 3)), np.array([[0, 1, 2]])))


def test_find_intersections_matches_all_pairs():
    rng = np.random.default_rng(0)
    queries, triangles = rng.random((2, 60, 1, 3)) + rng.normal(0, 0.15, (2, 60, 3, 3))
    first, second = np.indices((60, 60)).reshape(2, -1)
    is_crossing, _ = classify_pairs(queries[first], triangles[second])
    rows, columns, _ = CollisionTree(triangles).find_intersections(queries)
    assert is_crossing.any()
    assert sorted(60 * rows + columns) == np.flatnonzero(is_crossing).tolist()


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([[0.2, 0.2, -1], [0.2, 0.2, 1], [2, 2, 0]], (True, False)),
        ([[0.1, 0.1, 0], [2, 0.1, 0], [0.1, 2, 0]], (False, True)),
        ([[1, 0, 0], [1, 1, 0], [0, 1, 0]], (False, False)),
        ([[0, 0, 0], [-1, 0, 1], [-1, 0, -1]], (False, False)),
    ],
    ids=["crossing", "overlapping", "shared edge", "shared vertex"],
)
def test_classify_pairs_distinguishes_contact(other, expected):
    triangle = np.array([[[0.0, 0, 0], [1, 0, 0], [0, 1, 0]]])
    assert tuple(np.concatenate(classify_pairs(triangle, np.array([other], float)))) == expected


@pytest.mark.slow
def test_complete_command_with_mesh_keeps_faces_or_samples_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    mesh = crop_mesh(BOX, (0, 0, 1), 0.99)
    io.write_mesh("box.obj", Mesh(np.vstack([mesh.vertices, [50, 0, 0]]), mesh.faces))
    assert main(["complete", "box.obj", "-o", "box.ply"]) == 0
    assert "12 triangles, volume 4 " in capsys.readouterr().out
    assert_closed_extension(io.read_mesh("box.ply"), mesh)
    assert main(["complete", "box.obj", "-o", "box.pcd", "--points", "800"]) == 0
    cloud = io.read_cloud("box.pcd")
    assert np.abs(cloud.points).max() <= 1
    assert cloud.attributes["measured"].sum() == 700
