"""The region of a figure's row that its insets magnify."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter

from pointmend.geometry.neighbors import find_nearest
from pointmend.viz.spheres import OrthographicCamera

ZOOM_REGION_WIDTH = 0.2  # of the image's width
_GRID_WIDTH = 50
_BINS_PER_REGION = 9  # odd, so that a bin is the center of a region


def find_zoom_center(
    pairs: Sequence[tuple[np.ndarray, np.ndarray]], camera: OrthographicCamera
) -> tuple[float, float]:
    """Find the region of an image where outputs differ most from their references.

    All pairs count equally, so the choice favors no method.

    Args:
        pairs: Each an output, ``(N, 3)``, and its reference, ``(M, 3)``.
        camera: The camera of the image.

    Returns:
        The center, from the top left corner, as fractions of the image's width and height.
    """
    grid_shape = (round(camera.aspect * _GRID_WIDTH), _GRID_WIDTH)
    errors = np.zeros(grid_shape)
    for pair in pairs:
        output, reference = (cloud[np.isfinite(cloud).all(1)] for cloud in pair)
        if not len(output) or not len(reference):
            continue
        for source, target in ((output, reference), (reference, output)):
            distances, _ = find_nearest(source, target)
            x, y, _ = camera.project_points(source, grid_shape)
            bounds = [(0, size) for size in grid_shape]
            weights = distances**2 / len(source)  # squared, so that defects outweigh dense regions
            errors += np.histogram2d(y, x, grid_shape, bounds, weights=weights)[0]
    if not errors.any():
        return 0.5, 0.5
    region_errors = uniform_filter(errors, _BINS_PER_REGION, mode="constant")
    # Many regions contain all of a small defect. The second filter prefers the one around it.
    centered_errors = uniform_filter(region_errors, _BINS_PER_REGION // 2 | 1, mode="constant")
    row, column = np.unravel_index(centered_errors.argmax(), grid_shape)
    return float(column + 0.5) / grid_shape[1], float(row + 0.5) / grid_shape[0]


def build_zoom_camera(camera: OrthographicCamera, x: float, y: float) -> OrthographicCamera:
    """Build the camera of a square inset.

    Args:
        camera: The camera of the whole image.
        x: The inset's center, from the image's left edge, in image widths.
        y: The same, from its top edge.

    Returns:
        A camera that shows ``ZOOM_REGION_WIDTH`` of the image.
    """
    offset = camera.width * np.array([x - 0.5, camera.aspect / 2 - y, 0])
    width = ZOOM_REGION_WIDTH * camera.width
    return camera._replace(center=camera.center + offset, width=width, aspect=1.0)
