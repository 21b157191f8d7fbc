"""Rendering points as shaded spheres."""

import numpy as np
import pytest

from pointmend.viz.spheres import OrthographicCamera, render_spheres
from tests.helpers import sample_chair_clouds


@pytest.mark.slow
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0]])
def test_render_spheres_shows_nearest_and_ignores_invalid_points(order):
    camera = OrthographicCamera.from_clouds([sample_chair_clouds(1, 99)[0].numpy()], 0, 0)
    points = np.array([[0, 0, 0.1], [0, 0, -0.1], [np.nan, 0, 0], [1e30, 0, 0]]) + camera.center
    colors = np.eye(4, 3)  # the nearest is red, and the one behind it green
    image = render_spheres(points[order], colors[order], camera, 0.1, 60)
    red, green, _ = image[len(image) // 2, 30]
    assert red > 100
    assert green == 0
    assert (image[0] == 255).all()
