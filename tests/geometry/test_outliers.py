import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.strays import OUTLIER_GENERATORS, add_outliers
from pointmend.geometry.frames import compute_box_frame
from pointmend.geometry.neighbors import find_nearest
from pointmend.geometry.outliers import OutlierThresholds, find_false_outliers, find_outliers
from pointmend.geometry.surfaces import random_scan
from pointmend.synthetic import generate_shape


def make_grid(xs, ys, zs):
    return np.stack(np.meshgrid(xs, ys, zs), -1).reshape(-1, 3).astype(float)


STEPS = np.arange(0, 0.6, 0.015)
DENSE_STEPS = np.arange(64) / 100  # a square of these is a dense scan
TABLE_TOP = make_grid(STEPS, 0, STEPS)
TABLE_PARTS = {
    "thin legs": make_grid([0, 0.585], -np.arange(0.04, 0.5, 0.04), [0, 0.585]),
    "behind an occluder": make_grid(STEPS[:15], -0.3, STEPS[:15]),
    "a few points on a foot": make_grid(STEPS[:2], -0.25, STEPS[:3]),
    "a grazing side": make_grid(0, -np.arange(0.07, 0.8, 0.07), STEPS[::4]),
    "a far leg": make_grid(STEPS[:5], -0.6, STEPS[:12]),
}


@pytest.mark.parametrize("name", OUTLIER_GENERATORS)
def test_find_outliers_finds_distant_outliers_in_any_units(name):
    rng = np.random.default_rng(0)
    for category in ("chair", "airplane", "sofa"):
        scan = random_scan(generate_shape(category, 0), rng).astype(float)[:2000]
        points = np.unique(add_outliers(scan, OUTLIER_GENERATORS[name], rng), axis=0)
        gaps = find_nearest(points, scan)[0] / compute_box_frame(scan).size
        is_outlier = find_outliers(points)
        assert is_outlier[gaps > 0.3].all()
        assert is_outlier[gaps == 0].mean() < 0.02
        assert np.array_equal(find_outliers(points * 1e3 + 5e6), is_outlier)


@pytest.mark.parametrize("name", TABLE_PARTS)
def test_find_outliers_keeps_detached_parts_of_object(name):
    assert not find_outliers(np.concatenate([TABLE_TOP, TABLE_PARTS[name]])).any()


def test_find_outliers_uses_given_thresholds():
    points = np.concatenate([TABLE_TOP, TABLE_PARTS["a few points on a foot"]])
    is_outlier = find_outliers(points, OutlierThresholds(max_sparse_gap=0.1))
    assert np.flatnonzero(is_outlier).tolist() == [*range(len(TABLE_TOP), len(points))]


def test_find_outliers_keeps_lidar_lines_below_dense_surface():
    top = make_grid(DENSE_STEPS, 0, DENSE_STEPS)
    lines = make_grid(0, -np.arange(0.15, 0.7, 0.1), DENSE_STEPS[:24])
    assert not find_outliers(np.concatenate([top, lines])).any()


@pytest.mark.parametrize("seed", range(5))
def test_find_outliers_keeps_long_sparse_side_behind_small_front(seed):
    front = make_grid(0, STEPS[:9], STEPS[:8])
    side = np.random.default_rng(seed).uniform((0.01, 0, 0), (0.9, 0.12, 0.05), (36, 3))
    side[0] = (0.025, 0.05, 0)
    assert not find_outliers(np.concatenate([front, side])).any()


def test_find_outliers_finds_line_of_background_behind_dense_scan():
    front = make_grid(DENSE_STEPS, DENSE_STEPS, 0)
    background = make_grid(DENSE_STEPS, 0.65, -0.4)
    is_outlier = find_outliers(np.concatenate([background, front]))
    assert np.flatnonzero(is_outlier).tolist() == [*range(len(background))]


@given(st.integers(0, 100), st.integers(1, 30), st.sampled_from([1, 2, 3]))
def test_find_outliers_keeps_most_of_tiny_or_degenerate_scan(seed, point_count, dimensions):
    points = np.random.default_rng(seed).random((point_count, 3)) * (np.arange(3) < dimensions)
    assert find_outliers(points).mean() < 0.5


@pytest.mark.parametrize("cluster_size", [1, 30])
def test_find_outliers_keeps_sparse_inliers_despite_one_outlier_cluster(cluster_size):
    cluster = np.random.default_rng(0).normal((0.3, 0.8, 0.3), 0.003, (cluster_size, 3))
    feet = make_grid([0.1, 0.115], -0.24, [0.1, 0.5])
    is_outlier = find_outliers(np.concatenate([cluster, TABLE_TOP, feet]))
    assert np.flatnonzero(is_outlier).tolist() == [*range(cluster_size)]


@given(st.integers(0, 99), st.integers(1, 600))
def test_find_outliers_near_object_is_unaffected_by_distant_outliers(seed, outlier_count):
    rng = np.random.default_rng(seed)
    scan = np.concatenate([TABLE_TOP[::2], rng.uniform((0, -0.4, 0), (0.6, 0, 0.6), (seed % 5, 3))])
    is_outlier = find_outliers(np.concatenate([scan, rng.uniform(5, 50, (outlier_count, 3))]))
    assert np.array_equal(is_outlier, [*find_outliers(scan), *[True] * outlier_count])


@pytest.mark.filterwarnings("error")
def test_find_outliers_with_huge_coordinate_does_not_overflow():
    is_outlier = find_outliers(np.vstack([np.full(3, 1e300), TABLE_TOP]))
    assert np.flatnonzero(is_outlier).tolist() == [0]


def test_find_false_outliers_recovers_points_on_shape_unless_most_miss_it():
    inliers = TABLE_TOP - 0.3
    completed = np.concatenate([inliers, TABLE_TOP - (0.3, 0, 0.3)])
    on_shape = [0, 0.01, 0]
    off_shape = [0, 0.3, 0]
    distant = [9, 9, 9]
    is_recovered = find_false_outliers(np.array([on_shape, distant]), inliers, completed)
    assert is_recovered.tolist() == [True, False]
    assert not find_false_outliers(np.array([on_shape, off_shape]), inliers, completed).any()
