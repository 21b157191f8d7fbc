import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from pointmend.inference.meshing import isosurface
from pointmend.inference.meshing.isosurface import Volume
from pointmend.inference.meshing.mesh_smoothing import remove_small_components
from tests.inference.meshing.fields import make_ball_field, sample_dense_volume

DISTANT_POINT = np.full((1, 3), 9.0)


def extract_solid(volume, measured_points=DISTANT_POINT):
    isosurface.make_solid(volume, measured_points)
    return trimesh.Trimesh(*remove_small_components(isosurface.extract_mesh(volume)))


def test_sample_field_matches_dense_grid_with_few_queries():
    rod = np.linspace((0, 0, 0), (0.45, 0.3, 0.1), 40)
    field = make_ball_field((0, 0, 0, 0.25), *np.c_[rod, np.full(40, 0.02)])
    seeds = np.concatenate([rod[-1:], 0.25 * np.eye(3), -0.25 * np.eye(3)])
    query_counts = []

    def evaluate_field_and_height(points):
        query_counts.append(len(points))
        return np.stack([field(points), points[:, 1]])

    volume, heights = isosurface.sample_field(evaluate_field_and_height, seeds, 0.02, 0.1)
    positions = np.indices(volume.values.shape).reshape(3, -1).T * volume.spacing + volume.origin
    assert np.array_equal(volume.values.ravel() > 0, field(positions) > 0)
    assert np.allclose(heights.values.ravel(), positions[:, 1], atol=1e-6)
    assert sum(query_counts) < 0.15 * len(positions)


@settings(max_examples=15)
@given(st.integers(0, 999), st.floats(0, 2))
def test_extract_mesh_from_random_field_is_closed_and_outward(seed, smoothness):
    noise = np.random.default_rng(seed).normal(size=(14, 14, 14))
    values = ndimage.gaussian_filter(noise, smoothness)
    values = np.pad((values - np.median(values)) / values.std(), 1, constant_values=-6)
    assert extract_solid(Volume(values, np.zeros(3), 1.0)).is_volume


def test_make_solid_removes_small_components_fills_cavities_and_bridges_gaps():
    balls = make_ball_field((-0.2, 0, 0, 0.25), (0.3, 0, 0, 0.15), (0, 0.5, 0.5, 0.03))
    cavity = make_ball_field((-0.2, 0, 0, 0.1))
    mesh = extract_solid(
        sample_dense_volume(lambda points: np.minimum(balls(points), -cavity(points)))
    )
    assert mesh.body_count == 1
    assert mesh.bounds[1] == pytest.approx([0.45, 0.25, 0.25], abs=0.01)
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * (0.25**3 + 0.15**3), rel=0.02)


def test_make_solid_keeps_small_measured_component():
    field = make_ball_field((0, 0, 0, 0.3), (0.4, 0, 0, 0.03))
    measured_points = np.random.default_rng(0).normal((0.4, 0, 0), 0.01, (20, 3))
    mesh = extract_solid(sample_dense_volume(field), measured_points)
    assert mesh.body_count == 1
    assert mesh.bounds[1, 0] > 0.42


def test_make_solid_bridges_wider_gap_to_measured_component():
    field = make_ball_field((-0.35, 0, 0, 0.2), (0.45, 0, 0, 0.1))
    measured_points = np.random.default_rng(0).normal((0.55, 0, 0), 0.01, (20, 3))
    assert extract_solid(sample_dense_volume(field)).bounds[1, 0] < 0
    mesh = extract_solid(sample_dense_volume(field), measured_points)
    assert mesh.body_count == 1
    assert mesh.bounds[1, 0] > 0.5


def test_make_solid_keeps_bridge_that_crosses_removed_component():
    field = make_ball_field((-0.3, 0, 0, 0.25), (0.04, 0, 0, 0.035), (0.34, 0, 0, 0.2))
    mesh = extract_solid(sample_dense_volume(field))
    assert mesh.body_count == 1
    assert mesh.bounds[1, 0] > 0.5


@settings(max_examples=30)
@given(st.tuples(*[st.integers(1, 10)] * 3), st.tuples(*[st.integers(1, 10)] * 3))
def test_stamp_balls_along_line_gives_one_component(start, end):
    volume = Volume(np.full((12, 12, 12), -6.0), np.zeros(3), 1.0)
    isosurface.stamp_balls(volume, np.linspace(start, end, 48))
    labels, component_count = ndimage.label(volume.values > 0)
    assert component_count == labels[start] == labels[end] == 1


@pytest.mark.parametrize(
    ("hole_depth", "max_increase", "expected_hole_count"), [(0.5, 1, 0), (0.5, 0, 1), (3, 1, 1)]
)
def test_close_small_holes_closes_hole_only_within_max_increase(
    hole_depth, max_increase, expected_hole_count
):
    def evaluate_wall(points):
        slab = 100 * ((0.4, 0.4, 0.03) - np.abs(points)).min(1)
        return np.minimum(slab, np.where(np.hypot(*points[:, :2].T) < 0.07, -hole_depth, 6))

    volume = sample_dense_volume(evaluate_wall)
    isosurface.close_small_holes(volume, 9, np.full(volume.values.shape, max_increase))
    mesh = extract_solid(volume)
    assert mesh.euler_number == 2 - 2 * expected_hole_count
    assert mesh.extents == pytest.approx([0.8, 0.8, 0.06], abs=0.005)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(0, 3))
def test_dilate_cells_matches_maximum_filter(seed, radius):
    mask = np.random.default_rng(seed).random((9, 12, 7)) < 0.01
    expected = ndimage.maximum_filter(mask, 2 * radius + 1)
    assert np.array_equal(isosurface.dilate_cells(mask, radius), expected)
