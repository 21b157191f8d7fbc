"""The optional training scans, of a sphere."""

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from pointmend.structures import Mesh
from pointmend.synthetic.sensors import extended
from pointmend.synthetic.shapes.primitives import make_tube

ICOSPHERE = trimesh.creation.icosphere(3)
SPHERE = Mesh(ICOSPHERE.vertices, ICOSPHERE.faces).normalised()
RADIUS = 12**-0.5  # of a sphere whose bounding box has a diagonal of 1


def take_scans(sensor, count=8):
    rng = np.random.default_rng(0)
    return [sensor(SPHERE, rng) for _ in range(count)]


def find_covered_vertices(points):
    return KDTree(points).query(SPHERE.vertices)[0] < 0.03


@pytest.mark.parametrize(
    ("sensor", "min_coverage", "max_coverage"),
    [
        (extended.scan_from_above, 0.25, 0.5),
        (extended.scan_behind_occluders, 0.15, 0.35),
        (extended.scan_without_noise, 0.45, 0.55),
        (extended.scan_along_arc, 0.65, 0.99),
        (extended.scan_without_underside, 0.85, 0.99),
        (extended.scan_with_holes, 0.8, 0.98),
    ],
)
def test_sensor_covers_the_expected_part_of_the_surface(sensor, min_coverage, max_coverage):
    scans = [capture.points for capture in take_scans(sensor)]
    coverage = np.mean([find_covered_vertices(points) for points in scans])
    assert min_coverage < coverage < max_coverage
    assert np.median(np.abs(np.linalg.norm(np.concatenate(scans), axis=1) - RADIUS)) < 0.01


def test_scan_from_above_has_a_steep_viewpoint_and_the_support():
    sensors = [capture.sensor for capture in take_scans(extended.scan_from_above)]
    viewpoints = np.concatenate([item["viewpoint"] for item in sensors if "viewpoint" in item])
    assert (viewpoints[:, 1] > 0.89 * np.linalg.norm(viewpoints, axis=1)).all()
    support_heights = [item["support"][0, 1] for item in sensors if "support" in item]
    assert len(support_heights) >= 6
    np.testing.assert_allclose(support_heights, -RADIUS, atol=0.015)


def test_scan_without_underside_covers_the_upper_half_and_has_no_viewpoint():
    for points, sensor in take_scans(extended.scan_without_underside):
        assert find_covered_vertices(points)[SPHERE.vertices[:, 1] > 0].all()
        assert "viewpoint" not in sensor


@pytest.mark.parametrize("sensor", extended.EXTENDED_SENSORS)
def test_simulate_extended_capture_of_an_invisible_wire_falls_back_to_other_sensors(sensor):
    wire = make_tube([(0, 0, 0), (1, 0.3, 0.2)], 1e-7).normalised()
    points, _ = extended.simulate_extended_capture(wire, np.random.default_rng(0), {sensor: 1})
    assert points.dtype == np.float32
    assert len(points) >= 8
