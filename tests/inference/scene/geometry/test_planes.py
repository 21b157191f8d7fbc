import numpy as np

from pointmend.geometry.neighbors import find_k_nearest
from pointmend.geometry.normals import fit_local_planes
from pointmend.inference.scene.geometry.planes import find_planes
from tests.inference.scene.helpers import sample_noisy_square


def test_find_planes_with_outliers_returns_largest_plane_first():
    rng = np.random.default_rng(0)
    wall_points = sample_noisy_square(rng, 1000)[:, ::-1] + (1, 0, 1)
    points = np.float32(np.r_[sample_noisy_square(rng), wall_points, rng.uniform(-1, 1, (300, 3))])
    _, neighbor_indices = find_k_nearest(points, points, 12)
    normals = fit_local_planes(points, neighbor_indices).normals
    tolerances = np.full(len(points), 0.01)

    planes = find_planes(points, normals, tolerances, max_count=4, min_inlier_fraction=0.05)

    (floor, floor_inliers), (wall, _) = planes
    assert abs(floor.normal[2]) > 0.9999
    assert len(floor_inliers) > 1700
    assert np.abs(wall.compute_heights(wall_points)).max() < 0.01
