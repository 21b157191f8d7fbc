import pytest

from pointmend import ops
from pointmend.errors import InputError
from pointmend.networks import Retrieval
from tests.helpers import sample_chair_clouds

pytestmark = pytest.mark.slow


def test_retrieval_returns_source_shape_of_each_scan():
    stored = sample_chair_clouds(12, 1000)
    scans = sample_chair_clouds(12, 300, seed=1)
    network = Retrieval().remember(stored)
    assert ops.chamfer(network(scans[[7, 2]]).points, stored[[7, 2]]).tolist() == [0, 0]


def test_retrieval_without_stored_shapes_raises():
    with pytest.raises(InputError, match="remember"):
        Retrieval()(sample_chair_clouds(1, 10))
