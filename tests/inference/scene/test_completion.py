"""Completing the objects of a scene within its free space."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import Delaunay, KDTree

import pointmend
from pointmend import inference
from pointmend.geometry.intersections import find_intersecting_faces
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.inference import Completer
from pointmend.structures import PointCloud
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.scenes import best_matches, heap_scene
from pointmend.synthetic.shapes.primitives import make_box
from tests.inference.scene.helpers import (
    SphereNetwork,
    get_table_scene,
    sample_floor_scene,
)

pytestmark = pytest.mark.slow

with_and_without_field = pytest.mark.parametrize("has_field", [True, False])


@with_and_without_field
def test_complete_objects_creates_no_reference_cycle(has_field):
    cloud = get_table_scene().cloud
    model = Completer(SphereNetwork(has_field=has_field))
    model.complete_scene(cloud)  # compiling a kernel creates cycles of its own
    gc.disable()
    try:
        segmentation = inference.segment(cloud)
        context_reference = weakref.ref(segmentation.survey)
        model.complete_objects(segmentation).cloud()
        del segmentation
        assert context_reference() is None
    finally:
        gc.enable()


@with_and_without_field
def test_complete_scene_preserves_input_and_batches_objects(has_field):
    cloud = get_table_scene().cloud
    count = len(cloud)
    extra = {"time": np.arange(count), "object": np.full(count, 7), "normal": np.ones((count, 3))}
    cloud = replace(cloud, attributes=cloud.attributes | extra, crs="EPSG:32632")
    network = SphereNetwork(0.45, has_field)

    result = Completer(network).complete_scene(cloud)

    attributes = result.attributes
    np.testing.assert_array_equal(result.points[:count], cloud.points)
    assert result.crs == cloud.crs
    for name, expected in cloud.attributes.items():
        actual = attributes["object_original" if name == "object" else name]
        assert actual.dtype == expected.dtype
        assert (actual[:count] == expected).all()
    assert attributes["measured"].tolist() == [True] * count + [False] * (len(result) - count)
    assert set(attributes["object"][count:]) == {1, 2, 3, 4}
    for label in range(1, 5):
        colors = attributes["color"][attributes["object"] == label]
        assert (np.median(colors[:200], 0) == np.median(colors[-200:], 0)).all()

    ((batch_size, _, viewpoint, support),) = network.calls
    assert batch_size == 4
    assert viewpoint.isfinite().all()
    assert (support[:, 0, 1] < 0).all()

    assert ("uncertainty" in attributes) == has_field
    if has_field:
        uncertainty = attributes["uncertainty"]
        assert not uncertainty[:count].any()
        assert (uncertainty[count:] > 0.003).all()
        assert uncertainty.max() < 0.03


@with_and_without_field
def test_complete_scene_oversized_prediction_stays_in_free_space(has_field):
    cloud, true_labels, meshes, up, depth = get_table_scene()
    result = Completer(SphereNetwork(0.7, has_field)).complete_scene(cloud)
    filled = result.points[len(cloud) :]
    measured_labels, filled_labels = np.split(result.attributes["object"], [len(cloud)])
    assert len(filled) > 500

    table_height = min((mesh.vertices @ up).min() for mesh in meshes)
    assert (filled @ up).min() > table_height - 0.006

    columns, rows = np.rint(cloud.camera.project(filled)).astype(int)
    min_depths = ndimage.minimum_filter(np.pad(depth, 1), 3) / 1000
    observed_depths = min_depths[(rows + 1).clip(0, 241), (columns + 1).clip(0, 321)]
    assert (filled[:, 2] > observed_depths - 0.01).all()

    for label, _ in best_matches(true_labels, measured_labels).values():
        measured = cloud.points[measured_labels == label]
        shrunken_hull = Delaunay(0.75 * measured[::4] + 0.25 * measured.mean(0))
        assert (shrunken_hull.find_simplex(filled[filled_labels != label]) < 0).all()


@with_and_without_field
def test_complete_scene_object_with_missing_base_reaches_floor(has_field):
    points = sample_floor_scene(make_box((-0.2, 0.2), (0.25, 0.7), (-0.2, 0.2)))
    result = Completer(SphereNetwork(0.36, has_field)).complete_scene(points)
    assert -0.003 < result.points[result.attributes["object"] == 1, 1].min() < 0.02


def test_complete_objects_in_degrees_with_invalid_points_can_be_repeated():
    metric_points = sample_floor_scene(make_box((-0.2, 0.2), (0, 0.5), (-0.2, 0.2)))[:, [2, 0, 1]]
    invalid_points = [[8, 50, -9999], [np.nan] * 3]
    points = np.r_[metric_points / (71_700, 111_230, 1) + (8, 50, 100), invalid_points]
    finite_count = len(points) - 1
    model = Completer(SphereNetwork(0.45))

    completed = model.complete_objects(inference.segment(PointCloud(points, degrees=True)))
    result = completed.cloud()
    (measures,) = completed.measures()
    np.testing.assert_array_equal(result.points[:finite_count], points[:-1])
    assert (np.abs(result.points[finite_count:] - (8, 50, 100.25)) < (1e-5, 1e-5, 0.4)).all()
    np.testing.assert_allclose(measures.size, [0.68, 0.68, 0.59], atol=0.03)

    repeated = model.complete_scene(result)
    assert repeated.attributes.keys() == result.attributes.keys()
    assert repeated.attributes["measured"].sum() == finite_count


@pytest.mark.parametrize(
    "points",
    [np.eye(3), np.arange(300.0).repeat(3).reshape(-1, 3), sample_floor_scene() * (1, 0, 1)],
    ids=["three_points", "line", "plane"],
)
def test_complete_scene_without_objects_returns_input(points):
    np.testing.assert_array_equal(Completer(SphereNetwork()).complete_scene(points).points, points)


def test_complete_scene_shipped_model_reduces_distance_to_true_shapes():
    cloud, true_labels, meshes, *_ = get_table_scene()
    result = pointmend.load().complete_scene(cloud)
    target = sample_surface(join_meshes(meshes), 4000, np.random.default_rng(0))
    distances_before, _ = KDTree(cloud.points[true_labels > 0]).query(target)
    distances_after, _ = KDTree(result.points[result.attributes["object"] > 0]).query(target)
    assert distances_after.mean() < 0.7 * distances_before.mean()


def test_meshes_of_heap_do_not_intersect():
    scene = heap_scene(3, 8)
    segmentation = inference.segment(scene.cloud, labels=scene.labels)
    meshes = pointmend.load().complete_objects(segmentation).meshes()
    assert len(meshes) > 4
    assert not find_intersecting_faces(join_meshes(list(meshes.values()))).any()
