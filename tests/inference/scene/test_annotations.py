"""Segmenting a scene by masks, labels and boxes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from pointmend import inference
from pointmend.errors import InputError
from pointmend.inference import Completer
from pointmend.structures import Box, PointCloud
from pointmend.synthetic.shapes.primitives import make_box
from tests.inference.scene.helpers import (
    SphereNetwork,
    compute_ious,
    get_street_scene,
    get_table_scene,
    sample_floor_scene,
)

pytestmark = pytest.mark.slow

MIN_IOU = 0.75  # for a small object, whose true label includes its flying pixels


@pytest.mark.parametrize("distort_mask", [ndimage.grey_dilation, ndimage.grey_erosion])
def test_find_scene_inexact_mask_replaces_search(distort_mask):
    cloud, true_labels, _, _, depth = get_table_scene()
    mask = np.zeros(depth.shape, int)
    mask[depth > 0] = np.array([0, 40, 0, 7, 0])[true_labels]
    labeled = replace(cloud, attributes={"label": distort_mask(mask, 3)[depth > 0]})
    segmentation = inference.find_scene(labeled)
    assert [scene_object.name for scene_object in segmentation.objects] == ["7", "40"]
    assert (compute_ious(true_labels, segmentation)[[0, 2]] > MIN_IOU).all()
    assert len(inference.segment(labeled, labels=None).objects) == 4


def test_segment_label_on_table_is_not_an_object():
    scene = get_table_scene()
    segmentation = inference.segment(scene.cloud, labels=scene.labels + 1)
    assert compute_ious(scene.labels, segmentation).min() > MIN_IOU
    assert len(segmentation.objects) == 4


def test_segment_single_label_including_table_marks_search_region():
    cloud = get_table_scene().cloud
    assert len(inference.segment(cloud, labels=np.ones(len(cloud), bool)).objects) == 4


def test_segment_class_label_splits_into_instances():
    cube = make_box((-0.6, -0.3), (0, 0.3), (0, 0.3))
    points = sample_floor_scene(cube, cube.moved(x=0.7))
    assert len(inference.segment(points, labels=np.arange(16000) >= 12000).objects) == 2


@pytest.mark.parametrize(
    ("ground_label", "other_label", "labels"), [(1, 0, "auto"), (2, 1, "auto"), (1, 0, "label")]
)
def test_segment_ground_label_does_not_replace_search(ground_label, other_label, labels):
    cube = make_box((-0.6, -0.3), (0, 0.3), (0, 0.3))
    points = sample_floor_scene(cube, cube.moved(x=0.7))
    cloud = PointCloud(points, {"label": np.where(points[:, 1] < 0.01, ground_label, other_label)})
    segmentation = inference.segment(cloud, labels=labels)
    assert [scene_object.name for scene_object in segmentation.objects] == ["", ""]


def test_segment_invalid_labels_raises():
    scene = get_table_scene()
    with pytest.raises(InputError, match="no attribute 'kind'"):
        inference.segment(scene.cloud, labels="kind")
    with pytest.raises(InputError, match="for each of the"):
        inference.segment(scene.cloud, labels=scene.labels[1:])


def test_segment_labeled_objects_without_table_keeps_objects():
    scene = get_table_scene()
    is_object = scene.labels > 0
    cloud = PointCloud(scene.cloud.points[is_object], up="-y", viewpoint=np.zeros(3))
    labels = scene.labels[is_object]
    assert compute_ious(labels, inference.segment(cloud, labels=labels)).min() > MIN_IOU


@pytest.mark.parametrize("tight", [True, False])
def test_segment_boxes_replace_search_and_tight_box_bounds_completion(tight):
    cloud, true_labels, meshes, *_ = get_street_scene()
    lower = meshes[0].vertices.min(0)
    upper = meshes[0].vertices.max(0)
    margin = 0 if tight else 0.6
    box = Box((lower + upper) / 2, upper - lower + margin, 0, "my car\n", tight)
    empty_box = box._replace(centre=np.full(3, 99))

    segmentation = inference.segment(cloud, boxes=[empty_box, box])
    assert compute_ious(true_labels, segmentation)[0] > 0.9
    assert segmentation.left == {"too few points": 1}

    network = SphereNetwork()
    completed = Completer(network).complete_objects(segmentation)
    _, is_canonical, _, _ = network.calls[0]
    assert completed.names == ["object_1_my_car"]
    assert is_canonical == tight
    assert box.contains(completed.cloud().points[len(cloud) :], 0.2).all() == tight
