"""Point-to-point registration."""

import numpy as np
import pytest

from pointmend.geometry.icp import register_icp
from pointmend.structures.similarity import build_rotation_matrix
from tests.data.dataset_files import KITTI_CAR


@pytest.mark.slow
def test_register_icp_far_from_origin_recovers_small_motion():
    source = KITTI_CAR * 4 + 1000
    expected_rotation = build_rotation_matrix("y", 0.02)
    rotation, translation = register_icp(source, source @ expected_rotation.T + (3, 0, 1))
    np.testing.assert_allclose(rotation, expected_rotation, atol=1e-6)
    np.testing.assert_allclose(translation, (3, 0, 1), atol=1e-3)
