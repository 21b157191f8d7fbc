"""Segmenting a scene from its geometry alone."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.scenes import LABELED_FRAMES, load_labeled_frame, load_labeled_room
from pointmend import inference, io
from pointmend.geometry.scanner import DepthCamera
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.inference import Completer
from pointmend.structures import PointCloud
from pointmend.structures.mesh import join_meshes
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.synthetic.scenes import best_matches, room_scene, table_scene
from pointmend.synthetic.sensors.depth_frames import invert_depth
from pointmend.synthetic.shapes.primitives import make_box, make_revolution
from tests.inference.scene.helpers import (
    SphereNetwork,
    compute_ious,
    get_street_scene,
    get_table_scene,
    render_depth_frame,
    sample_floor_scene,
)

pytestmark = pytest.mark.slow


@cache
def get_frame_without_camera():
    cloud = replace(get_table_scene().cloud, camera=None)
    return cloud, inference.segment(cloud).labels


def test_find_scene_separates_touching_and_stacked_objects():
    ious = []
    base_heights = []
    for seed in range(2000, 2005):
        scene = table_scene(seed, objects=5, width=480, touching=1, stacked=0.6)
        segmentation = inference.find_scene(scene.cloud)
        assert segmentation.survey.up @ scene.up > 0.999
        ious.extend(compute_ious(scene.labels, segmentation))
        base_heights += [scene_object.base_height for scene_object in segmentation.objects]
    assert np.mean(np.array(ious) >= 0.7) >= 0.8
    assert max(base_heights) > 0


@pytest.mark.parametrize(("seed", "label"), [(2, 5), (39, 5), (1006, 6)])
def test_segment_rests_object_with_hidden_base_on_object_below(seed, label):
    scene = table_scene(seed)
    bottoms = [(mesh.vertices @ scene.up).min() for mesh in scene.meshes]
    segmentation = inference.segment(scene.cloud)
    scene_object = segmentation.objects[
        best_matches(scene.labels, segmentation.labels)[label][0] - 1
    ]
    base_height = scene_object.base_height * segmentation.survey.frame.size
    assert base_height == pytest.approx(bottoms[label - 1] - min(bottoms), abs=0.01)


@pytest.mark.parametrize("angle", [0, -np.pi / 2, 2])
def test_find_scene_rotated_room_finds_floor_and_walls(angle):
    scene = room_scene(2, objects=4, spacing=0.03)
    rotation = build_rotation_matrix("x", angle)
    segmentation = inference.find_scene(scene.cloud.points @ rotation.T)
    assert segmentation.survey.up @ rotation @ scene.up > 0.999
    assert len(segmentation.survey.structure.walls) == 4
    assert np.sum(compute_ious(scene.labels, segmentation) >= 0.7) >= 3


@pytest.mark.parametrize("has_metadata", [True, False])
def test_find_scene_sloping_street_finds_cars_and_skips_walls_and_hedge(has_metadata):
    scene = get_street_scene()
    segmentation = inference.find_scene(scene.cloud if has_metadata else scene.cloud.points)
    assert compute_ious(scene.labels, segmentation).min() > 0.8
    assert np.mean(segmentation.labels[scene.labels == 0] > 0) < 0.005
    assert segmentation.left["foliage"]
    assert len(segmentation.survey.structure.walls) == 2


@settings(max_examples=4)
@given(st.sampled_from([1e-3, 100, 1000, 39.37]), st.floats(-1e6, 1e6))
def test_segment_is_invariant_to_scale_and_offset(scale, offset):
    cloud, expected_labels = get_frame_without_camera()
    points = cloud.points.astype(float) * scale + offset
    transformed = PointCloud(points, up="-y", viewpoint=np.full(3, offset))
    assert compute_ious(expected_labels, inference.segment(transformed)).min() > 0.97


def test_find_scene_without_metadata_infers_depth_frame():
    assert inference.find_scene(get_table_scene().cloud.points).survey.is_depth_frame


def test_find_scene_translated_frame_ignores_stale_camera():
    scene = get_table_scene()
    points = scene.cloud.points
    for cloud in (replace(scene.cloud, points=points + 1), PointCloud(points + 100)):
        segmentation = inference.find_scene(cloud)
        assert segmentation.survey.viewpoint is None
        assert np.mean(segmentation.labels[scene.labels > 0] > 0) > 0.8


@pytest.mark.parametrize("viewpoint", [np.zeros(3), np.full(3, np.nan)], ids=["on_floor", "nan"])
def test_find_scene_ignores_placeholder_viewpoint(viewpoint):
    points = sample_floor_scene(make_box((0.2, 0.6), (0, 0.4), (0.2, 0.6)))
    assert len(inference.find_scene(PointCloud(points, viewpoint=viewpoint)).objects) == 1


def test_find_scene_table_with_occluded_joints_keeps_legs():
    floor = make_box((-2, 2), (0, 0), (-2, 1.5))
    tabletop = make_box((-0.6, 0.6), (0.7, 0.74), (-0.5, 0.5))
    legs = make_box((0.4, 0.45), (0, 0.7), (0.25, 0.3)).mirrored("x").mirrored()
    mesh = join_meshes([floor, tabletop, legs])
    camera = DepthCamera(320, 240, 260, 2.6)
    depth = invert_depth(camera.render_inverse_depth(mesh, build_rotation_matrix("x", -0.5))[::-1])
    (table,) = inference.find_scene(io.read_depth(depth, (260, 260, 160, 119))).objects
    assert table.base_height == 0


def test_find_scene_clear_bottle_merges_cap_and_label():
    def make_band(bottom, top, radius=0.05):
        return make_revolution([radius, radius], [bottom, top], 24)

    meshes = [make_box((-2, 2), (0, 0), (-2, 0.5)), make_band(0.06, 0.13), make_band(0.2, 0.23)]
    glass = make_band(0, 0.22, radius=0.049)
    cloud, _ = render_depth_frame(meshes, pitch=0.5, distance=0.7, transparent=glass)
    segmentation = inference.find_scene(cloud)
    (bottle,) = segmentation.objects
    heights = cloud.points[bottle.indices] @ segmentation.survey.up
    assert np.ptp(heights) == pytest.approx(0.17, abs=0.01)


def test_find_scene_chair_back_behind_table_is_skipped():
    tabletop = make_box((-1, 1), (-0.02, 0), (-0.3, 0.6))
    chair_back = make_box((-0.2, 0.2), (-0.7, 0.15), (-0.5, -0.46))
    cup = make_box((0.3, 0.4), (0, 0.1), (0, 0.1))
    cloud, _ = render_depth_frame([tabletop, chair_back, cup], pitch=0.7)
    (scene_object,) = inference.find_scene(cloud).objects
    assert cloud.points[scene_object.indices, 0].min() > 0.25


def test_segment_yard_of_many_small_boxes_finds_all():
    rng = np.random.default_rng(0)
    cube = sample_surface(make_box((0, 0.7), (0, 0.7), (0, 0.7)), 150, rng)
    offsets = 2 * np.indices((24, 1, 25)).reshape(3, -1, 1).transpose(1, 2, 0)
    floor = sample_surface(make_box((-1, 48), (0, 0), (-1, 50)), 80_000, rng)
    assert len(inference.segment(np.r_[(cube + offsets).reshape(-1, 3), floor]).objects) == 600


def test_find_scene_lidar_skips_its_own_car():
    cloud = get_street_scene().cloud
    body = make_box((-2, 2.3), (-0.85, 0.85), (-0.9, -0.35))
    car = sample_surface(body, 4000, np.random.default_rng(0))
    segmentation = inference.find_scene(replace(cloud, points=np.r_[cloud.points, car]))
    assert not segmentation.labels[len(cloud) :].any()
    assert segmentation.left["around the sensor"] == 1


def test_segment_withheld_points_belong_to_no_object():
    cube = make_box((-0.6, -0.3), (0, 0.3), (0, 0.3))
    points = sample_floor_scene(cube, cube.moved(x=0.7))
    is_withheld = np.arange(len(points)) >= 14000
    segmentation = inference.segment(PointCloud(points, {"withheld": is_withheld}))
    assert len(segmentation.objects) == 1
    assert not segmentation.labels[is_withheld].any()


def test_segment_counts_skipped_segments_and_completion_leaves_them_unchanged():
    rug = make_box((0.2, 0.9), (0.04, 0.04), (0.2, 0.9))
    hanging_lamp = make_box((-0.6, -0.45), (0.9, 1), (0, 0.15))
    twelve_points = np.indices((2, 3, 2)).reshape(3, -1).T * 0.03 + (-0.5, 0.05, -0.6)
    points = np.r_[sample_floor_scene(rug, hanging_lamp), twelve_points]

    segmentation = inference.segment(points, "y")
    assert not segmentation.objects
    assert segmentation.left == {"flat": 1, "off the support": 1, "too few points": 1}

    result = Completer(SphereNetwork()).complete_scene(points, up="y")
    np.testing.assert_array_equal(result.points, points)
    assert result.attributes["measured"].all()
    assert not result.attributes["object"].any()


def test_find_scene_real_frames_matches_true_objects(real_data_directory):
    ious = []
    for name in LABELED_FRAMES:
        cloud, true_labels = load_labeled_frame(real_data_directory / "scenes" / name)
        ious.extend(compute_ious(true_labels, inference.find_scene(cloud)))
    assert np.mean(np.array(ious) >= 0.7) >= 0.9


def test_find_scene_real_room_matches_true_objects(real_data_directory):
    cloud, true_labels = load_labeled_room(real_data_directory / "scenes/scannet_room")
    assert np.sum(compute_ious(true_labels, inference.find_scene(cloud)) >= 0.7) >= 5


def test_find_scene_real_stereo_mug_keeps_handle(real_data_directory):
    cloud = io.read_cloud(real_data_directory / "scenes/pcl/table_scene_mug_stereo_textured.pcd")
    assert len(inference.find_scene(cloud).objects) == 1
