import numpy as np

from pointmend.inference.scene.geometry.ground import GroundSurface
from tests.inference.scene.helpers import sample_noisy_square


def test_ground_surface_follows_slope_and_excludes_box_top():
    points = sample_noisy_square(np.random.default_rng(0), 20000) * np.float32([3, 3, 1])
    points[:, 2] += 0.012 * points[:, 0].clip(0) ** 2
    on_box = (np.abs(points[:, :2] - (1.5, 0)) < 0.3).all(1)
    points[on_box, 2] += 0.08
    seeds = points[points[:, 0] < 0]

    ground = GroundSurface(points, seeds, tolerance=0.012, min_cell_size=0.1, max_slope=0.07)

    heights = ground.compute_heights(points)
    assert np.mean(np.abs(heights[~on_box]) < ground.get_tolerances(points[~on_box])) > 0.97
    assert np.abs(heights[on_box] - 0.08).max() < 0.02
