import numpy as np
import pytest
from torch import nn

from pointmend.errors import InputError
from pointmend.inference.preprocess.placed_scan import PlacedScan
from pointmend.structures import PointCloud
from tests.inference.meshing.test_enclosure import sample_cube_faces

POINTS = sample_cube_faces(0, 2)


def place_cloud(cloud, up=None):
    """Place a cloud for a network without an up-axis estimator, whose estimate is y."""
    return PlacedScan.from_cloud(
        cloud,
        sample_points=4000,
        core_points=500,
        frame="auto",
        up=up,
        network=nn.Identity(),
        locator=None,
    )


def test_from_cloud_does_not_sample_withheld_points():
    is_withheld = np.arange(len(POINTS)) >= 1300
    scan = place_cloud(PointCloud(POINTS, {"withheld": is_withheld.astype(np.uint8)}))
    assert scan.rows.kept.all()
    assert scan.rows.sample.tolist() == list(range(1300))


def test_from_cloud_with_shape_lost_to_float32_raises_input_error():
    points = POINTS + np.array([500_000, 5_400_000, 100])
    assert len(place_cloud(PointCloud(points)).sample) == len(points)
    with pytest.raises(InputError, match="float32 has lost the shape"):
        place_cloud(PointCloud(points.astype(np.float32)))


@pytest.mark.parametrize(
    ("cloud_up", "up", "expected"),
    [(None, None, [[0, 1, 0], [0, 0, 1]]), ("z", None, [[0, 0, 1]]), ("z", "-x", [[-1, 0, 0]])],
)
def test_up_directions_include_usual_axes_only_if_up_is_estimated(cloud_up, up, expected):
    scan = place_cloud(PointCloud(POINTS, up=cloud_up), up)
    np.testing.assert_allclose(scan.up_directions @ scan.placement.rotation.T, expected)
