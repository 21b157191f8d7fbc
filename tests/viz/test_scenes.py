"""The colors of a scene's objects, and its preview."""

import numpy as np
from matplotlib.image import imread

from pointmend.structures import PointCloud
from pointmend.viz.preview import Preview
from pointmend.viz.scenes import colorize_objects


def test_colorize_objects_gives_distinct_colors_and_gray_surroundings():
    labels = np.arange(41)
    colors = colorize_objects(labels, np.zeros(41, bool))
    assert len(np.unique(colors.round(2), axis=0)) == 41
    assert np.ptp(colors[0]) == 0
    assert (colorize_objects(labels, np.ones(41, bool)).sum(1) > colors.sum(1))[1:].all()


def test_preview_scene_shows_each_object_in_its_color(tmp_path):
    labels = np.repeat([1, 2], 300)
    points = np.random.default_rng(0).random((600, 3)) + 2 * labels[:, None] * (1, 0, 0)
    cloud = PointCloud(points, {"object": labels})
    preview = Preview(tmp_path / "scene.png")
    preview.add("scene", preview.thinned(cloud, is_scene=True), cloud)
    preview.save()

    image = imread(preview.path)[..., :3]
    assert image.shape[1] >= 1600
    chromaticities = image / image.sum(2, keepdims=True).clip(1e-6)
    for color in colorize_objects(np.array([1, 2]), np.zeros(2, bool)):
        assert (np.abs(chromaticities - color / color.sum()).max(2) < 0.02).sum() > 1000
