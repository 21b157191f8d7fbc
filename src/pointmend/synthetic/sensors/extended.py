"""Optional training scans: from above, occluded, noise-free, merged, and nearly complete."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.random import Generator

from pointmend.geometry.scanner import DepthCamera, sample_camera_pose
from pointmend.structures import Mesh
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.synthetic.sensors.depth_frames import (
    MIN_CAPTURE_POINTS,
    Capture,
    sample_sensor_metadata,
    simulate_capture,
    simulate_depth_frame,
)
from pointmend.synthetic.sensors.scans import sample_upright_pose

CaptureFunction = Callable[[Mesh, Generator], Capture]

# Both images cover a little more than a normalized shape's diagonal.
_MERGED_CAMERA = DepthCamera(width=64, height=64, focal=180.0, distance=3.0)
_RANGE_SCAN_RESOLUTION = 150
_RANGE_SCAN_PIXEL_SIZE = 1 / 140
_MIN_OVERHEAD_ELEVATION = 1.1  # radians
_OVERHEAD_METADATA_PROBABILITY = 0.9  # the floor fills the rest of such an image
_MAX_REGISTRATION_SIGMA = 0.004
_MIN_KEPT_FRACTION = 0.45  # of the points, by each occluder or hole


def _merge_views(mesh: Mesh, poses: Iterable[np.ndarray], rng: Generator) -> np.ndarray:
    """Merge scans, with registration errors and noise. Half of the results are voxel-filtered."""
    sigma = _MAX_REGISTRATION_SIGMA * rng.random() ** 2
    views = [_MERGED_CAMERA.scan_mesh(mesh, pose) + rng.normal(0, sigma, 3) for pose in poses]
    points = np.concatenate(views)
    if rng.random() < 0.5:
        cells = np.floor(points / rng.uniform(0.008, 0.016)).astype(np.int64)
        points = points[np.unique(cells @ (1 << 20, 1 << 10, 1), return_index=True)[1]]
    return points + rng.normal(0, sigma, points.shape)


def _remove_points(points: np.ndarray, is_removed: np.ndarray) -> np.ndarray:
    """Remove the masked points, unless too few would remain."""
    remaining = points[~is_removed]
    return remaining if len(remaining) >= _MIN_KEPT_FRACTION * len(points) else points


def scan_from_above(mesh: Mesh, rng: Generator) -> Capture:
    """Take a depth frame from nearly straight above, usually with a known support plane.

    Args:
        mesh: A normalized mesh with y up.
        rng: The random number generator.

    Returns:
        The points, ``(N, 3)``, and the sensor metadata.
    """
    pose = sample_upright_pose(rng, np.pi / 2, _MIN_OVERHEAD_ELEVATION)
    return simulate_depth_frame(mesh, rng, pose, _OVERHEAD_METADATA_PROBABILITY)


def scan_behind_occluders(mesh: Mesh, rng: Generator) -> Capture:
    """Take a depth frame in which one or two bars, boxes or image borders hide a part.

    Args:
        mesh: A normalized mesh with y up.
        rng: The random number generator.

    Returns:
        The points, ``(N, 3)``, and the sensor metadata.
    """
    pose = sample_upright_pose(rng, 1.15)
    points, sensor = simulate_depth_frame(mesh, rng, pose)
    for _ in range(rng.integers(1, 3) if len(points) else 0):
        angle = rng.choice((0, np.pi / 2, rng.uniform(0, np.pi)))
        image_axes = (pose @ build_rotation_matrix("z", angle))[:, :2]
        offsets = (points - rng.choice(points)) @ image_axes
        bar = np.abs(offsets[:, 0]) < rng.uniform(0.02, 0.1)
        box = (np.abs(offsets) < rng.uniform(0.06, 0.25, 2)).all(1)
        border = offsets[:, 0] * rng.choice((-1, 1)) > 0
        points = _remove_points(points, (bar, box, border)[rng.integers(3)])
    return Capture(points, sensor)


def scan_without_noise(mesh: Mesh, rng: Generator) -> Capture:
    """Take one dense range scan, as a laser or structured-light scanner does.

    Args:
        mesh: A normalized mesh with y up.
        rng: The random number generator.

    Returns:
        The points, ``(N, 3)``, and the sensor metadata.
    """
    pose = sample_upright_pose(rng, 1.0)
    distance = rng.uniform(2, 8)
    resolution = _RANGE_SCAN_RESOLUTION
    camera = DepthCamera(resolution, resolution, distance / _RANGE_SCAN_PIXEL_SIZE, distance)
    sensor = sample_sensor_metadata(mesh, distance * pose[:, 2], rng)
    return Capture(camera.scan_mesh(mesh, pose), sensor)


def scan_along_arc(mesh: Mesh, rng: Generator) -> Capture:
    """Merge two to eight views at one elevation, over a quarter to a whole turn.

    Args:
        mesh: A normalized mesh with y up.
        rng: The random number generator.

    Returns:
        The points, ``(N, 3)``, and sensor metadata without a viewpoint.
    """
    pose = sample_upright_pose(rng, 0.9)
    arc = min(rng.uniform(0.5, 2.5), 2) * np.pi
    azimuths = np.linspace(0, arc, rng.integers(2, 9), endpoint=False)
    poses = [build_rotation_matrix("y", azimuth) @ pose for azimuth in azimuths]
    return Capture(_merge_views(mesh, poses, rng), sample_sensor_metadata(mesh, None, rng))


def scan_without_underside(mesh: Mesh, rng: Generator) -> Capture:
    """Merge views from all around and above, and usually crop the points near the support.

    Args:
        mesh: A normalized mesh with y up.
        rng: The random number generator.

    Returns:
        The points, ``(N, 3)``, and sensor metadata without a viewpoint.
    """
    pose = sample_upright_pose(rng, 0.7, 0.15)
    azimuths = np.linspace(0, 2 * np.pi, 6, endpoint=False)
    poses = [build_rotation_matrix("y", azimuth) @ pose for azimuth in azimuths]
    poses.append(sample_upright_pose(rng, np.pi / 2, _MIN_OVERHEAD_ELEVATION))
    points = _merge_views(mesh, poses, rng)
    if rng.random() < 0.7:
        crop_height = mesh.vertices[:, 1].min() + rng.uniform(0, 0.03)
        points = _remove_points(points, points[:, 1] < crop_height)
    return Capture(points, sample_sensor_metadata(mesh, None, rng))


def scan_with_holes(mesh: Mesh, rng: Generator) -> Capture:
    """Merge views from all sides, and cut one to four round holes.

    Args:
        mesh: A normalized mesh with y up.
        rng: The random number generator.

    Returns:
        The points, ``(N, 3)``, without sensor metadata.
    """
    pose = sample_camera_pose(rng)
    # Cycling and negating the axes gives views from both ends of each.
    signs = ((1, 1, 1), (1, -1, -1))
    poses = [np.roll(pose, shift, 1) * sign for shift in range(3) for sign in signs]
    points = _merge_views(mesh, poses, rng)
    for _ in range(rng.integers(1, 5) if len(points) else 0):
        distances = np.linalg.norm(points - rng.choice(points), axis=1)
        points = _remove_points(points, distances < rng.uniform(0.04, 0.18))
    return Capture(points, {})


EXTENDED_SENSORS: Mapping[CaptureFunction, float] = {
    scan_from_above: 0.16,
    scan_behind_occluders: 0.16,
    scan_without_noise: 0.22,
    scan_along_arc: 0.18,
    scan_without_underside: 0.18,
    scan_with_holes: 0.10,
}
# For shapes that are scanned where they lie.
GROUND_SENSORS: Mapping[CaptureFunction, float] = {
    scan_from_above: 0.3,
    scan_without_underside: 0.3,
    simulate_depth_frame: 0.2,
    scan_along_arc: 0.1,
    scan_behind_occluders: 0.05,
    scan_without_noise: 0.05,
}


def simulate_extended_capture(
    mesh: Mesh, rng: Generator, sensors: Mapping[CaptureFunction, float] = EXTENDED_SENSORS
) -> Capture:
    """Scan a mesh with a random one of several sensors.

    Args:
        mesh: A normalized mesh with y up.
        rng: The random number generator.
        sensors: The sensors, with their probabilities.

    Returns:
        The capture, with float32 points. If the sensor sees almost nothing, that of
        ``simulate_capture``.
    """
    sensor = list(sensors)[rng.choice(len(sensors), p=list(sensors.values()))]
    capture = sensor(mesh, rng)
    if len(capture.points) < MIN_CAPTURE_POINTS:
        return simulate_capture(mesh, rng)
    return capture._replace(points=capture.points.astype(np.float32))
