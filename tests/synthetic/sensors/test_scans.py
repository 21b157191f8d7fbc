import numpy as np
import pytest
import torch

from pointmend import ops
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.synthetic.sensors.scans import SENSOR_PROBABILITIES
from pointmend.synthetic.shapes.varied import generate_varied_shape


@pytest.mark.parametrize("sensor", SENSOR_PROBABILITIES, ids=lambda sensor: sensor.__name__)
def test_sensor_points_lie_on_surface(sensor):
    mesh = generate_varied_shape("sofa", 0)
    rng = np.random.default_rng(0)
    scan = torch.from_numpy(sensor(mesh, rng)).float()
    surface = torch.from_numpy(sample_surface(mesh, 50_000, rng)).float()
    assert ops.nearest(scan[None], surface[None])[0].median() < 0.008
