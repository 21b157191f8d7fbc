"""Finding the items in a bin."""

from functools import cache

import numpy as np
import pytest

from pointmend import inference
from pointmend.synthetic.scenes import heap_scene
from tests.inference.scene.helpers import compute_ious

pytestmark = pytest.mark.slow


@cache
def get_heap_scene(seed):
    return heap_scene(seed, objects=10, width=320)


@pytest.mark.parametrize("seed", [1, 5], ids=["flared", "vertical"])
def test_find_scene_full_bin_finds_items_and_skips_walls(seed):
    scene = get_heap_scene(seed)
    segmentation = inference.find_scene(scene.cloud)
    assert segmentation.survey.up @ scene.up > 0.999
    assert np.mean(compute_ious(scene.labels, segmentation) >= 0.7) >= 0.7
    assert np.mean(segmentation.labels[scene.labels == 0] > 0) < 0.02


def test_segment_binary_mask_of_heap_splits_into_items():
    scene = get_heap_scene(1)
    segmentation = inference.segment(scene.cloud, labels=scene.labels > 0)
    assert np.mean(compute_ious(scene.labels, segmentation) >= 0.7) >= 0.7
