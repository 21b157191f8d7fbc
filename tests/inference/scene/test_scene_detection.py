"""Deciding whether a cloud is a scene or a single object."""

import numpy as np
import pytest

from pointmend import inference, io
from pointmend.geometry.scanner import DepthCamera
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.inference.scene import scene_detection
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.synthetic import FAMILIES, generate_shape
from pointmend.synthetic.scenes import room_scene
from pointmend.synthetic.scenes.placement import place_on_ground
from pointmend.synthetic.sensors.scans import sample_upright_pose
from pointmend.synthetic.shapes.primitives import make_box
from tests.inference.scene.helpers import compute_ious, render_depth_frame, sample_floor_scene

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("family", FAMILIES)
def test_find_scene_single_object_returns_none(family):
    rng = np.random.default_rng(0)
    camera = DepthCamera(240, 180, 260, 1.6)
    for seed in range(2):
        mesh = generate_shape(family, seed)
        complete = sample_surface(mesh, 6000, rng)
        scan = camera.scan_mesh(mesh, sample_upright_pose(rng, 1))
        for points in (complete, complete[:, [2, 0, 1]], scan):
            assert inference.find_scene(points) is None


@pytest.mark.parametrize("family", ["airplane", "vessel"])
def test_find_scene_wings_or_deck_returns_none(family):
    camera = DepthCamera(320, 240, 300, 1.6)
    pose = build_rotation_matrix("y", 1) @ build_rotation_matrix("x", -0.6)
    for seed in range(4):
        scan = camera.scan_mesh(generate_shape(family, seed), pose)
        in_camera_frame = scan @ pose * (1, -1, -1) + (0, 0, 1.6)
        assert inference.find_scene(scan) is None
        assert inference.find_scene(in_camera_frame) is None


def test_find_scene_object_with_narrow_rim_of_table_is_scene():
    box = make_box((-0.3, 0.3), (0, 0.7), (-0.2, 0.2))
    points = sample_floor_scene(box, floor_point_count=24000)
    points = points[np.abs(points[:, [0, 2]]).max(1) < 0.5]
    (scene_object,) = inference.find_scene(points).objects
    assert len(scene_object.indices) > 2500
    assert points[scene_object.indices, 1].min() > 0.001


def test_find_scene_large_cloud_classifies_sample_and_segments_all_points(monkeypatch):
    monkeypatch.setattr(scene_detection, "MAX_DETECTION_POINTS", 20_000)
    box = make_box((0.2, 0.6), (0, 0.4), (0.2, 0.6))
    points = sample_floor_scene(box, floor_point_count=24000)
    (scene_object,) = inference.find_scene(points).objects
    assert len(scene_object.indices) > 3000
    assert inference.find_scene(points[24000:].repeat(6, 0)) is None


def test_find_scene_objects_side_by_side_without_floor_is_scene():
    pose = build_rotation_matrix("y", 0.8) @ build_rotation_matrix("x", -0.5)
    scan = DepthCamera(240, 180, 260, 1.6).scan_mesh(generate_shape("car", 0), pose)
    segmentation = inference.find_scene(np.r_[scan, scan + np.array([0, 0, 0.7])])
    assert compute_ious(np.repeat([1, 2], len(scan)), segmentation).min() > 0.95


@pytest.mark.parametrize(("chair_count", "floor_count"), [(1700, 600), (12000, 400), (30000, 200)])
def test_find_scene_chair_on_sparse_floor_is_one_upright_object(chair_count, floor_count):
    rng = np.random.default_rng(0)
    chair = sample_surface(place_on_ground(generate_shape("chair", 1)), chair_count, rng)
    floor = sample_surface(make_box((-0.8, 0.8), (0, 0), (-0.8, 0.8)), floor_count, rng)
    segmentation = inference.find_scene(np.r_[chair, floor])
    (scene_object,) = segmentation.objects
    assert segmentation.survey.up[1] > 0.999
    assert 0.9 * chair_count < len(scene_object.indices) <= chair_count


@pytest.mark.parametrize("seed", [0, 2])
def test_find_scene_room_of_2000_points_is_scene(seed):
    scene = room_scene(seed, spacing=0.04)
    points = np.random.default_rng(0).permutation(scene.cloud.points)[:2000]
    assert inference.find_scene(points).survey.up @ scene.up > 0.999


def test_find_scene_room_with_x_up_finds_floor():
    scene = room_scene(202, spacing=0.04)
    assert inference.find_scene(scene.cloud.points[:, [2, 0, 1]]).survey.up[0] > 0.999


@pytest.mark.parametrize("find_objects", [inference.find_scene, inference.segment])
def test_find_scene_frame_without_background_separates_objects(find_objects):
    box = make_box((-0.08, 0.08), (0, 0.2), (-0.05, 0.05)).turned("y", 0.5)
    meshes = [box.moved(x=-0.25), box.scaled(0.7), box.scaled(0.5).moved(x=0.2)]
    cloud, expected_up = render_depth_frame(meshes, pitch=0.6, distance=0.7)
    segmentation = find_objects(cloud)
    assert len(segmentation.objects) == 3
    assert segmentation.survey.up @ expected_up > 0.99


def test_find_scene_real_objects_returns_none(real_data_directory):
    patterns = ("pcn_dev/test/partial/**/*.pcd", "pairs/**/*.ply", "scans/**/*.p??")
    paths = [path for pattern in patterns for path in real_data_directory.glob(pattern)]
    assert paths
    assert not [path for path in paths if inference.find_scene(io.read_cloud(path))]
