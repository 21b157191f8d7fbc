"""Zoom insets."""

import numpy as np
import pytest

from pointmend.viz.comparison import OUTPUT_COLOR, Panel, ShapeRow, Style, draw_comparison
from pointmend.viz.spheres import OrthographicCamera
from pointmend.viz.zoom import find_zoom_center

SQUARE = np.random.default_rng(0).random((3000, 3)) * [1, 1, 0]


@pytest.mark.parametrize("hole", [(0.25, 0.7, 0), (0.8, 0.2, 0)])
def test_find_zoom_center_finds_hole_in_output(hole):
    camera = OrthographicCamera.from_clouds([SQUARE], 0, 0)
    output = SQUARE[np.linalg.norm(SQUARE - hole, axis=1) > 0.1]
    x, y, _ = camera.project_points(np.array([hole]), (camera.aspect, 1))[:, 0]
    center = find_zoom_center([(output, SQUARE)], camera)
    assert center == pytest.approx((x, y / camera.aspect), abs=0.04)


def test_inset_shows_region_at_given_center():
    lower_left = SQUARE[(SQUARE[:, :2] < 0.5).all(1)]
    rows = [ShapeRow("", [Panel(lower_left, OUTPUT_COLOR, SQUARE)])] * 2
    style = Style(angles=(0, 0), zoom_centers=[(0.3, 0.7), (0.7, 0.3)], image_width=60)
    _, covered, _, empty = draw_comparison(rows, ["output"], style).axes[0].images
    assert (covered.get_array() < 255).any(2).mean() > 0.5
    assert (empty.get_array() == 255).all()
