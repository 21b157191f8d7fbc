"""Scans of a normalized mesh from a mixture of simple sensor models."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from pointmend.geometry.scanner import DepthCamera, sample_camera_pose
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.geometry.surfaces import EmptyScanError, random_scan
from pointmend.structures import Mesh
from pointmend.structures.similarity import build_rotation_matrix

_LOW_RESOLUTION_CAMERA = DepthCamera(width=80, height=60, focal=50.0)
_MIN_POINT_COUNT = 8
_MIN_ELEVATION = -0.1  # radians
_MIN_REMOVED_FRACTION = 0.05
_NOISE_SHAPE = np.array([0.4, 0.4, 1])  # across and along the line of sight
_OUTLIER_SCAN_PROBABILITY = 0.3
_OUTLIER_FRACTION = 0.005
_OUTLIER_NOISE_FACTOR = 8


def sample_upright_pose(
    rng: Generator, max_elevation: float, min_elevation: float = _MIN_ELEVATION
) -> np.ndarray:
    """Sample the pose of a camera without roll.

    Args:
        rng: The random number generator.
        max_elevation: Maximum angle above the horizon, in radians.
        min_elevation: Minimum angle; by default slightly below the horizon.

    Returns:
        A rotation, ``(3, 3)``, as ``DepthCamera`` takes it.
    """
    azimuth = rng.uniform(0, 2 * np.pi)
    elevation = rng.uniform(min_elevation, max_elevation)
    return build_rotation_matrix("y", azimuth) @ build_rotation_matrix("x", -elevation)


def remove_random_region(points: np.ndarray, rng: Generator, max_fraction: float) -> np.ndarray:
    """Remove the points inside a random ball or beyond a random plane.

    Args:
        points: ``(N, 3)``.
        rng: The random number generator.
        max_fraction: Upper bound of the fraction of points to remove.

    Returns:
        The remaining points, ``(M, 3)``, in a different order.
    """
    if not len(points):
        return points
    if rng.random() < 0.5:
        sort_keys = np.square(points - points[rng.integers(len(points))]).sum(1)
    else:
        sort_keys = points @ rng.standard_normal(3)
    removed_count = int(len(points) * rng.uniform(_MIN_REMOVED_FRACTION, max_fraction))
    return points[sort_keys.argsort()[removed_count:]]


def _add_noise(
    points: np.ndarray, pose: np.ndarray, rng: Generator, max_sigma: float
) -> np.ndarray:
    """Add noise mostly along the line of sight, and sometimes turn a few points into outliers."""
    sigmas = rng.uniform(0, max_sigma) * _NOISE_SHAPE
    noise = rng.standard_normal(points.shape) * sigmas
    if rng.random() < _OUTLIER_SCAN_PROBABILITY:
        noise[rng.random(len(points)) < _OUTLIER_FRACTION] *= _OUTLIER_NOISE_FACTOR
    return points + noise @ pose.T


def _scan_at_low_resolution(mesh: Mesh, rng: Generator) -> np.ndarray:
    """Scan like ``random_scan``, at half of its resolution."""
    return _LOW_RESOLUTION_CAMERA.scan_mesh(mesh, sample_camera_pose(rng))


def _scan_with_depth_sensor(mesh: Mesh, rng: Generator) -> np.ndarray:
    """Scan with a noisy upright camera, sometimes with an occluded region."""
    pose = sample_upright_pose(rng, max_elevation=1.0)
    points = DepthCamera(focal=180, distance=rng.uniform(1.6, 2.5)).scan_mesh(mesh, pose)
    if rng.random() < 0.4:
        points = remove_random_region(points, rng, max_fraction=0.3)
    return _add_noise(points, pose, rng, max_sigma=0.008)


def _scan_with_lidar(mesh: Mesh, rng: Generator) -> np.ndarray:
    """Scan in sparse rows from a distance, keeping from 15 to 6,000 points."""
    pose = sample_upright_pose(rng, max_elevation=0.45)
    camera = DepthCamera(focal=rng.uniform(120, 400), distance=4, row_step=int(rng.integers(1, 6)))
    points = camera.scan_mesh(mesh, pose)
    for _ in range(rng.integers(3)):  # glass and dark paint give no returns
        points = remove_random_region(points, rng, max_fraction=0.25)
    points = rng.permutation(points)
    max_count = int(15 * 400 ** rng.random() ** 0.6)
    return _add_noise(points[:max_count], pose, rng, max_sigma=0.006)


def _scan_from_several_views(mesh: Mesh, rng: Generator) -> np.ndarray:
    """Merge two to four scans of one sensor."""
    scan_view = _scan_with_depth_sensor if rng.random() < 0.5 else random_scan
    return np.concatenate([scan_view(mesh, rng) for _ in range(rng.integers(2, 5))])


def _sample_entire_surface(mesh: Mesh, rng: Generator) -> np.ndarray:
    """Sample the surface without any occlusion."""
    return sample_surface(mesh, 2048, rng)


def _sample_cropped_surface(mesh: Mesh, rng: Generator) -> np.ndarray:
    """Sample the surface, and remove a region."""
    return remove_random_region(sample_surface(mesh, 4096, rng), rng, max_fraction=0.7)


SENSOR_PROBABILITIES: dict[Callable[[Mesh, Generator], np.ndarray], float] = {
    random_scan: 0.40,
    _scan_at_low_resolution: 0.26,
    _scan_with_depth_sensor: 0.14,
    _scan_with_lidar: 0.08,
    _scan_from_several_views: 0.04,
    _sample_entire_surface: 0.04,
    _sample_cropped_surface: 0.04,
}


def simulate_scan(mesh: Mesh, rng: Generator) -> np.ndarray:
    """Scan a mesh with a sensor drawn from ``SENSOR_PROBABILITIES``.

    Args:
        mesh: A normalized mesh with y up.
        rng: The random number generator.

    Returns:
        ``(N, 3)`` float32. If the sensor sees almost nothing, a cropped surface sample instead.
    """
    sensors = list(SENSOR_PROBABILITIES)
    sensor = sensors[rng.choice(len(sensors), p=list(SENSOR_PROBABILITIES.values()))]
    try:
        points = sensor(mesh, rng)
    except EmptyScanError:
        points = np.empty((0, 3))
    if len(points) < _MIN_POINT_COUNT:
        points = _sample_cropped_surface(mesh, rng)
    return points.astype(np.float32)
