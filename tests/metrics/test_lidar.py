"""KITTI's scores, which need no targets."""

import pytest

from pointmend.metrics.lidar import LidarCars, score_cars
from tests.data.dataset_files import KITTI_CAR, make_kitti_box


@pytest.mark.slow
def test_score_cars_with_perfect_completions_gives_zero_errors_unlike_half_scans():
    boxes = [make_kitti_box(0, frame) for frame in range(3)]
    halves = [KITTI_CAR[KITTI_CAR[:, 0] * (-1) ** frame > 0] for frame in range(3)]
    cars = LidarCars(
        lambda index: boxes[index].leave(halves[index]),
        lambda index: boxes[index].leave(KITTI_CAR),
        boxes,
        [[0, 1, 2]],
    )
    scores = score_cars(cars)
    for name in ("fidelity", "consistency", "rotation_error", "translation_error"):
        assert scores[name] == pytest.approx(0, abs=1e-4)
    assert scores["scan_alone"]["translation_error"] > 1
    assert scores["mmd"] is None
    assert scores["frame_pairs"] == 2
