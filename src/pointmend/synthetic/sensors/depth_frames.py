"""Scans with the artifacts of consumer depth cameras, and with metadata about the sensor."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from pointmend.geometry.scanner import DepthCamera
from pointmend.structures import Mesh
from pointmend.synthetic.sensors.scans import (
    remove_random_region,
    sample_upright_pose,
    simulate_scan,
)

_DEPTH_FRAME_PROBABILITY = 0.27
_METADATA_PROBABILITY = 0.6  # for each entry of Capture.sensor
_OUTLIER_PROBABILITY = 0.12
_MAX_OUTLIER_FRACTION = 0.01
_OUTLIER_SIGMA = 0.05
_SUPPORT_SIGMA = 0.003
MIN_CAPTURE_POINTS = 24
_CROP_MARGIN = 2  # pixels


class Capture(NamedTuple):
    """A scan, and what is known about its sensor.

    Attributes:
        points: ``(N, 3)``.
        sensor: May hold ``"viewpoint"``, ``(1, 3)``, and ``"support"``, ``(2, 3)``: a point of the
            support plane and one above it.
    """

    points: np.ndarray
    sensor: dict[str, np.ndarray]


def simulate_capture(mesh: Mesh, rng: Generator) -> Capture:
    """Scan a mesh by ``simulate_depth_frame`` or ``simulate_scan``, sometimes with outliers.

    Args:
        mesh: A normalized mesh with y up.
        rng: The random number generator.

    Returns:
        The capture, with float32 points.
    """
    capture = simulate_depth_frame(mesh, rng) if rng.random() < _DEPTH_FRAME_PROBABILITY else None
    if capture is None or len(capture.points) < MIN_CAPTURE_POINTS:
        capture = Capture(simulate_scan(mesh, rng), {})
    points = capture.points
    if rng.random() < _OUTLIER_PROBABILITY:
        outlier_count = 1 + int(len(points) * rng.uniform(0, _MAX_OUTLIER_FRACTION))
        origins = points[rng.integers(len(points), size=outlier_count)]
        points = np.concatenate([points, origins + rng.normal(0, _OUTLIER_SIGMA, origins.shape)])
    return Capture(points.astype(np.float32), capture.sensor)


def simulate_depth_frame(
    mesh: Mesh,
    rng: Generator,
    pose: np.ndarray | None = None,
    metadata_probability: float = _METADATA_PROBABILITY,
) -> Capture:
    """Simulate one depth frame of an object that was segmented from its surroundings.

    Args:
        mesh: A normalized mesh with y up.
        rng: The random number generator.
        pose: The camera's rotation, ``(3, 3)``. None samples an upright one.
        metadata_probability: The probability of each entry of ``Capture.sensor``.

    Returns:
        The capture, which may have no points.
    """
    if pose is None:
        pose = sample_upright_pose(rng, max_elevation=1.15)
    distance = 1.3 * 5 ** rng.random() ** 2
    pixel_size = rng.uniform(0.007, 0.014)
    resolution = int(1.1 / pixel_size)
    row_step = 1 if rng.random() < 0.9 else int(rng.integers(2, 7))
    camera = DepthCamera(resolution, resolution, distance / pixel_size, distance, row_step)
    inverse_depth = camera.render_inverse_depth(mesh, pose)
    for bounds in ndimage.find_objects((inverse_depth > 0).astype(np.uint8)):  # none or one
        crop = tuple(
            slice(max(axis.start - _CROP_MARGIN, 0), axis.stop + _CROP_MARGIN) for axis in bounds
        )
        depth = add_depth_artifacts(invert_depth(inverse_depth[crop]), pixel_size, rng)
        inverse_depth[crop] = invert_depth(depth)

    points = camera.unproject(inverse_depth, pose)
    floor = mesh.vertices[:, 1].min()
    if rng.random() < 0.6:  # removing the table also removes the object's base
        points = points[points[:, 1] > floor + rng.uniform(0.005, 0.04)]
    if rng.random() < 0.2:  # another object occludes a part
        points = remove_random_region(points, rng, max_fraction=0.35)
    viewpoint = distance * pose[:, 2]
    return Capture(points, sample_sensor_metadata(mesh, viewpoint, rng, metadata_probability))


def sample_sensor_metadata(
    mesh: Mesh,
    viewpoint: np.ndarray | None,
    rng: Generator,
    probability: float = _METADATA_PROBABILITY,
) -> dict[str, np.ndarray]:
    """Choose at random what is known about a sensor.

    Args:
        mesh: The scanned mesh, whose lowest point is on the support plane.
        viewpoint: The sensor's position, ``(3,)``. None for merged views.
        rng: The random number generator.
        probability: The probability of each entry.

    Returns:
        The value of ``Capture.sensor``.
    """
    floor = mesh.vertices[:, 1].min()
    support = np.array([[0, floor, 0], [0, floor + 1, 0]]) + rng.normal(0, _SUPPORT_SIGMA, (2, 3))
    metadata = {} if viewpoint is None else {"viewpoint": viewpoint[None]}
    metadata["support"] = support
    return {key: value for key, value in metadata.items() if rng.random() < probability}


def invert_depth(image: np.ndarray) -> np.ndarray:
    """Convert between depth and inverse depth.

    Args:
        image: ``(H, W)``, with 0 for no measurement.

    Returns:
        The reciprocal of the positive pixels, and the others unchanged, ``(H, W)``.
    """
    return np.divide(1, image, out=image.copy(), where=image > 0)


def add_depth_artifacts(depth: np.ndarray, pixel_size: float, rng: Generator) -> np.ndarray:
    """Apply a random subset of the artifacts of consumer depth cameras.

    Args:
        depth: ``(H, W)``, with 0 for no measurement, in units in which the shape has a size of 1.
        pixel_size: Width of a pixel at the shape.
        rng: The random number generator.

    Returns:
        The degraded image, ``(H, W)``.
    """
    is_valid = depth > 0
    is_interior = _erode_mask(is_valid)
    if rng.random() < 0.7:  # smoothing rounds corners, and creates flying pixels at depth steps
        sigma = rng.uniform(0.4, 1.5)
        weights = ndimage.gaussian_filter(1.0 * is_valid, sigma, truncate=2)
        depth = ndimage.gaussian_filter(depth, sigma, truncate=2) / weights.clip(1e-9)

    keep_mask = is_valid
    if rng.random() < 0.7:  # grazing angles give no measurement
        padded = np.where(is_valid, depth, depth[is_valid].mean())
        slopes = np.hypot(*np.gradient(padded)) / pixel_size
        keep_mask = keep_mask & ~(is_interior & (slopes > rng.uniform(2, 6)))
    min_eroded_count = 0.5 * is_valid.sum()
    if rng.random() < 0.5 and is_interior.sum() > min_eroded_count:  # the silhouette erodes
        keep_mask = keep_mask & is_interior
        is_interior = _erode_mask(is_interior)
        if rng.random() < 0.4 and is_interior.sum() > min_eroded_count:
            keep_mask = keep_mask & is_interior
    if rng.random() < 0.35:  # dark or specular patches give no measurement
        patches = _sample_correlated_noise(depth.shape, rng.uniform(2, 6), rng)
        keep_mask = keep_mask & (patches < rng.uniform(0.7, 2))
    return _add_depth_noise(depth, is_interior, rng) * keep_mask


def _erode_mask(mask: np.ndarray) -> np.ndarray:
    """Keep the pixels, ``(H, W)``, whose four neighbors are set, like ``binary_erosion``."""
    eroded = np.zeros_like(mask)
    has_vertical_neighbors = mask[:-2, 1:-1] & mask[2:, 1:-1]
    eroded[1:-1, 1:-1] = (
        mask[1:-1, 1:-1] & has_vertical_neighbors & mask[1:-1, :-2] & mask[1:-1, 2:]
    )
    return eroded


def _add_depth_noise(depth: np.ndarray, is_interior: np.ndarray, rng: Generator) -> np.ndarray:
    """Add correlated noise, and sometimes a warp, flying pixels and quantization."""
    max_sigma = 0.006 if rng.random() < 0.75 else 0.016  # more for a small, distant object
    sigma = rng.uniform(0, max_sigma)
    depth = depth + sigma * _sample_correlated_noise(depth.shape, rng.uniform(0.5, 5), rng)
    if rng.random() < 0.6:  # entire faces bend
        amplitude = rng.uniform(0, 0.012)
        depth = depth + amplitude * _sample_correlated_noise(depth.shape, rng.uniform(7, 16), rng)
    if rng.random() < 0.35:  # pixels on the silhouette mix with the background
        is_flying = ~is_interior & (rng.random(depth.shape) < rng.uniform(0.05, 0.5))
        depth = depth + is_flying * rng.exponential(rng.uniform(0.005, 0.03), depth.shape)
    if rng.random() < 0.3:
        step = rng.uniform(0.002, 0.012)
        depth = np.round(depth / step) * step
    return depth


def _sample_correlated_noise(shape: tuple[int, ...], sigma: float, rng: Generator) -> np.ndarray:
    """Sample noise of unit variance that is correlated over ``sigma`` pixels."""
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigma, truncate=2)
    return noise / max(noise.std(), 1e-9)
