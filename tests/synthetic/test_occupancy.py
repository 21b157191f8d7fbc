import numpy as np
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from pointmend.geometry.frames import VIEW_AXES
from pointmend.geometry.surface_sampling import sample_surface_with_normals
from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.occupancy import MeshOccupancy, compute_occupancy
from pointmend.synthetic.shapes.primitives import make_box
from pointmend.synthetic.shapes.varied import VARIED_FAMILIES, generate_varied_shape


def classify_by_ray_casting(mesh, points):
    """The reference: intersect every face with the ray through each point's pixel, on all axes."""
    view_counts = np.zeros(len(points), int)
    for axes in VIEW_AXES.astype(float):
        a, b, c = (mesh.vertices @ axes)[mesh.faces.T, None]  # each (F, 1, 3)
        projected = points @ axes
        pixels = np.rint(projected[:, :2] * 95 + 47.5)
        x, y = ((pixels - 47.5) / 95).T
        weights = np.array(
            [
                (p[..., 0] - x) * (q[..., 1] - y) - (q[..., 0] - x) * (p[..., 1] - y)
                for p, q in ((b, c), (c, a), (a, b))
            ]
        )
        areas = weights.sum(0)
        is_edge_on = np.abs(areas) < 1e-10
        weights /= np.where(is_edge_on, 1, areas)
        is_hit = (weights >= 0).all(0) & ~is_edge_on
        depths = weights[0] * a[..., 2] + weights[1] * b[..., 2] + weights[2] * c[..., 2]
        view_counts += projected[:, 2] < depths.min(0, where=is_hit, initial=np.inf)
        view_counts += projected[:, 2] > depths.max(0, where=is_hit, initial=-np.inf)
    return view_counts < 2


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(VARIED_FAMILIES)), st.integers(0, 1000))
def test_compute_occupancy_matches_ray_casting(family, seed):
    mesh = generate_varied_shape(family, seed)
    queries, _ = MeshOccupancy(mesh).sample_queries(96, np.random.default_rng(seed))
    expected = classify_by_ray_casting(mesh, queries.astype(float))
    np.testing.assert_array_equal(compute_occupancy(mesh, queries), expected)


def test_sample_outer_surface_keeps_the_first_samples_with_a_probe_outside():
    mesh = generate_varied_shape("sofa", 0)
    points, normals = sample_surface_with_normals(mesh, 300, np.random.default_rng(0))
    is_hidden = compute_occupancy(mesh, points + 0.014 * normals)
    is_hidden &= compute_occupancy(mesh, points - 0.014 * normals)
    assert is_hidden[:200].any()
    actual = MeshOccupancy(mesh).sample_outer_surface(200, np.random.default_rng(0))
    np.testing.assert_array_equal(actual, np.resize(points[~is_hidden], (200, 3)).astype("f4"))


def test_sample_outer_surface_omits_hidden_faces():
    nested = join_meshes([make_box(*[(-1, 1)] * 3), make_box(*[(-0.7, 0.7)] * 3)]).normalised()
    points = MeshOccupancy(nested).sample_outer_surface(500, np.random.default_rng(0))
    assert points.shape == (500, 3)
    assert len(np.unique(points, axis=0)) > 450
    assert np.allclose(np.abs(points).max(1), nested.vertices.max())


def test_occupancy_labels_tolerate_holes_flipped_faces_and_inner_surfaces():
    rng = np.random.default_rng(0)
    box = trimesh.creation.box((0.6, 0.5, 0.4)).subdivide_to_size(0.04)
    faces = np.where(rng.random((len(box.faces), 1)) < 0.5, box.faces, box.faces[:, ::-1])
    soup = join_meshes([Mesh(box.vertices, faces[5:]), Mesh(box.vertices / 2, faces)])

    points = rng.uniform(-0.5, 0.5, (4000, 3))
    depths = ((0.3, 0.25, 0.2) - np.abs(points)).min(1)
    assert (compute_occupancy(soup, points) == (depths > 0))[np.abs(depths) > 0.01].all()

    queries, is_inside = MeshOccupancy(soup).sample_queries(768, rng)
    depths = ((0.3, 0.25, 0.2) - np.abs(queries)).min(1)
    assert (is_inside == (depths > 0)).mean() > 0.97
    assert 0.3 < is_inside.mean() < 0.7
