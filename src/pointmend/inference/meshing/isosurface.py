"""Sampling a field that is positive inside a shape, repairing it, and extracting a closed mesh."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from pointmend.geometry.neighbors import find_nearest
from pointmend.structures import Mesh

CUBE_CORNERS = np.array(list(product((0, 1), repeat=3)))  # offsets in cells, (8, 3)

# Values are clipped to this magnitude, and the grid's border has its negative.
_MAX_VALUE = 6.0
_MIN_MAGNITUDE = 0.05  # smaller values would give coincident vertices, which mesh readers merge
_COARSE_STRIDE = 5  # in cells, between the samples that find the bulk of the shape
_MAX_REFINEMENT_ROUNDS = 12

# A stamped ball.
_BALL_RADIUS = 1.2  # in cells
_BALL_SLOPE = 3  # per cell

# Components. Lengths and areas are in cells.
_MIN_COMPONENT_AREA_FRACTION = 0.03  # of the largest component's
_MAX_SUPPORT_DISTANCE = 2  # of a measured point that lies on a component
_MIN_SUPPORT_COUNT = 8
_MIN_RELIABLE_AREA = 60  # a larger measured component is kept even if it cannot be bridged
_MAX_BRIDGE_LENGTH = 14
_MAX_RELIABLE_BRIDGE_LENGTH = 35


class Volume(NamedTuple):
    """A field sampled on a regular grid, whose border is outside the shape.

    Attributes:
        values: ``(X, Y, Z)``.
        origin: The position of the first cell, ``(3,)``.
        spacing: The distance between adjacent cells.
    """

    values: np.ndarray
    origin: np.ndarray
    spacing: float

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        """Convert positions, ``(..., 3)``, to fractional cell indices of the same shape."""
        return (points - self.origin) / self.spacing

    def to_world(self, cells: np.ndarray) -> np.ndarray:
        """Convert cell indices, ``(..., 3)``, to positions of the same shape."""
        return cells * self.spacing + self.origin

    def clip_to_interior(self, cells: np.ndarray) -> np.ndarray:
        """Clip cell indices, ``(..., 3)``, so that none is on or beyond the border."""
        return cells.clip(1, np.array(self.values.shape) - 2)

    def find_cells(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the interior cells nearest to ``points``, ``(N, 3)``, as index arrays."""
        return tuple(self.clip_to_interior(np.rint(self.to_grid(points)).astype(int)).T)

    def measure_volumes(self, levels: Sequence[float]) -> np.ndarray:
        """Return the volume of the cells whose values exceed each of L ``levels``, ``(L,)``."""
        counts = [np.count_nonzero(self.values > level) for level in levels]
        return np.array(counts) * self.spacing**3

    def interpolate_values(self, points: np.ndarray) -> np.ndarray:
        """Interpolate the field trilinearly.

        Args:
            points: ``(N, 3)``.

        Returns:
            ``(N,)``. Points beyond the grid are outside the shape.
        """
        coordinates = self.to_grid(points).T
        return ndimage.map_coordinates(self.values, coordinates, order=1, cval=-_MAX_VALUE)


def find_boundary_cells(is_inside: np.ndarray) -> np.ndarray:
    """Find the cells on both sides of a shape's surface.

    Args:
        is_inside: Boolean, ``(X, Y, Z)``.

    Returns:
        True where a cell differs from one of its six neighbors, ``(X, Y, Z)``.
    """
    is_boundary = np.zeros_like(is_inside)
    for axis in range(3):
        cells = np.moveaxis(is_inside, axis, 0)
        boundary_view = np.moveaxis(is_boundary, axis, 0)
        is_crossing = cells[1:] != cells[:-1]
        boundary_view[1:] |= is_crossing
        boundary_view[:-1] |= is_crossing
    return is_boundary


def dilate_cells(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate a mask with a cube.

    Args:
        mask: Boolean, ``(X, Y, Z)``.
        radius: Half the cube's width, in cells.

    Returns:
        A new mask, ``(X, Y, Z)``.
    """
    mask = mask.copy()
    for axis in list(range(3)) * radius:
        cells = np.moveaxis(mask, axis, 0)
        cells[1:] |= cells[:-1]
        cells[:-1] |= cells[1:]
    return mask


def _make_upsampling_matrix(coarse_size: int) -> np.ndarray:
    """Return linear interpolation weights along one axis, ``(fine_size, coarse_size)``."""
    fine_size = (coarse_size - 1) * _COARSE_STRIDE + 1
    offsets = np.arange(fine_size)[:, None] / _COARSE_STRIDE - np.arange(coarse_size)
    return (1 - np.abs(offsets)).clip(0).astype(np.float32)


def sample_field(
    field: Callable[[np.ndarray], np.ndarray], seeds: np.ndarray, spacing: float, margin: float
) -> list[Volume]:
    """Sample a field exactly along the zero level of its first channel, and coarsely elsewhere.

    Args:
        field: Maps positions, ``(Q, 3)``, to values, ``(C, Q)``.
        seeds: Points on or near that surface, ``(N, 3)``. They reveal its thin parts.
        spacing: The distance between adjacent cells.
        margin: The grid's minimum extent beyond the seeds.

    Returns:
        One volume for each of the C channels.
    """
    origin = seeds.min(0) - margin
    coarse_spacing = spacing * _COARSE_STRIDE
    coarse_shape = np.ceil((seeds.max(0) + margin - origin) / coarse_spacing).astype(int) + 1
    positions = np.indices(coarse_shape).reshape(3, -1).T * coarse_spacing + origin
    grids = field(positions).clip(-_MAX_VALUE, _MAX_VALUE).reshape(-1, *coarse_shape)
    for coarse_size in coarse_shape:  # each contraction moves its axis to the end
        grids = np.tensordot(grids, _make_upsampling_matrix(coarse_size), (1, 1))
    volumes = [Volume(grid, origin, spacing) for grid in grids]

    volume = volumes[0]
    is_final = np.ones(volume.values.shape, bool)
    is_final[1:-1, 1:-1, 1:-1] = False
    volume.values[is_final] = -_MAX_VALUE
    is_near_surface = find_boundary_cells(volume.values > 0)
    is_near_surface[volume.find_cells(seeds)] = True
    indices = np.flatnonzero(is_near_surface & ~is_final)
    channels = grids.reshape(len(grids), -1)
    strides = np.array(is_final.strides) // is_final.itemsize
    for _ in range(_MAX_REFINEMENT_ROUNDS):  # each round follows the surface one cell further
        if not len(indices):
            break
        was_inside = channels[0, indices] > 0
        positions = volume.to_world(np.stack(np.unravel_index(indices, is_final.shape), 1))
        channels[:, indices] = field(positions).clip(-_MAX_VALUE, _MAX_VALUE)
        is_final.flat[indices] = True
        # The surface has moved only where a sign has changed.
        changed = indices[was_inside != (channels[0, indices] > 0)]
        neighbors = changed + np.concatenate([strides, -strides])[:, None]
        is_crossing = (channels[0, neighbors] > 0) != (channels[0, changed] > 0)
        indices = np.unique(neighbors[is_crossing & ~is_final.take(neighbors)])
    return volumes


def close_small_holes(volume: Volume, width: int, max_increase: np.ndarray) -> None:
    """Fill holes and dents by a morphological closing, in place.

    Args:
        volume: The field.
        width: The size of the structuring element, in cells.
        max_increase: The limit on each value's increase, ``(X, Y, Z)``, which keeps the gaps that
            the field predicts with confidence.
    """
    closed = ndimage.grey_closing(volume.values, width, mode="constant", cval=-_MAX_VALUE)
    np.clip(closed, volume.values, volume.values + max_increase, out=volume.values)


def stamp_balls(volume: Volume, points: np.ndarray) -> None:
    """Add to the shape a ball with a radius of about one cell around each point, in place.

    Args:
        volume: The field.
        points: ``(N, 3)``.
    """
    centers = volume.to_grid(points[:, None])
    corners = volume.clip_to_interior(np.floor(centers).astype(int) + CUBE_CORNERS)
    values = _BALL_SLOPE * (_BALL_RADIUS - np.linalg.norm(corners - centers, axis=2))
    np.maximum.at(volume.values, tuple(corners.T), values.T.astype(volume.values.dtype))


def make_solid(volume: Volume, measured_points: np.ndarray) -> None:
    """Remove small components, bridge the others across short gaps, and fill cavities, in place.

    Args:
        volume: The field.
        measured_points: ``(N, 3)``. A component that several lie on does not count as small.
    """
    labels, component_count = ndimage.label(volume.values > 0)
    if component_count > 1:
        _connect_components(volume, labels, component_count, measured_points)
    outside_labels, _ = ndimage.label(volume.values <= 0)
    volume.values[outside_labels > 1] = 1  # the border has the first label


def _connect_components(
    volume: Volume, labels: np.ndarray, component_count: int, measured_points: np.ndarray
) -> None:
    """Bridge each component in ``labels``, ``(X, Y, Z)``, to the largest one, or remove it."""
    is_inside = labels > 0
    surface_cells = np.argwhere(find_boundary_cells(is_inside) & is_inside)
    surface_labels = labels[tuple(surface_cells.T)]
    areas = np.bincount(surface_labels, minlength=component_count + 1)
    distances, indices = find_nearest(volume.to_grid(measured_points), surface_cells)
    supported_labels = surface_labels[indices[distances < _MAX_SUPPORT_DISTANCE]]
    support_counts = np.bincount(supported_labels, minlength=component_count + 1)

    min_support_count = min(_MIN_SUPPORT_COUNT, max(len(measured_points) // 10, 1))
    is_measured = support_counts >= min_support_count
    is_significant = is_measured | (areas >= _MIN_COMPONENT_AREA_FRACTION * areas.max())
    is_reliable = is_measured & (areas > _MIN_RELIABLE_AREA)
    max_gaps = np.where(
        is_reliable, _MAX_RELIABLE_BRIDGE_LENGTH, _MAX_BRIDGE_LENGTH * is_significant
    )
    is_connected, bridge_cells = _find_bridges(
        surface_cells, surface_labels, int(areas.argmax()), max_gaps
    )
    volume.values[is_inside & ~(is_connected | is_reliable)[labels]] = -1
    stamp_balls(volume, volume.to_world(bridge_cells))  # last: a bridge may cross a removed one


def _find_bridges(
    cells: np.ndarray, labels: np.ndarray, main_label: int, max_gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Connect components to the main one, nearest first.

    Args:
        cells: The components' surface cells, ``(S, 3)``.
        labels: The component of each cell, ``(S,)``.
        main_label: The component to start from.
        max_gaps: The longest bridge to each component, in cells, ``(P,)``.

    Returns:
        Which components are connected, ``(P,)``, and cell positions along the bridges, ``(R, 3)``.
    """
    is_connected = np.arange(len(max_gaps)) == main_label
    bridges = [np.empty((0, 3))]
    while True:
        is_pending = (max_gaps > 0)[labels] & ~is_connected[labels]
        sources = cells[is_pending]
        source_labels = labels[is_pending]
        targets = cells[is_connected[labels]]
        distances, indices = find_nearest(sources, targets)
        distances[distances > max_gaps[source_labels]] = np.inf
        if np.isinf(distances).all():
            return is_connected, np.concatenate(bridges)
        best = distances.argmin()
        step_count = 3 * int(distances[best]) + 2
        bridges.append(np.linspace(sources[best], targets[indices[best]], step_count))
        is_connected[source_labels[best]] = True


def extract_mesh(volume: Volume) -> Mesh:
    """Extract the zero level by marching cubes.

    Args:
        volume: A field with at least one positive value.

    Returns:
        A watertight mesh whose faces wind outward.
    """
    values = volume.values
    values = np.where(values > 0, values.clip(_MIN_MAGNITUDE), values.clip(max=-_MIN_MAGNITUDE))
    vertices, faces, *_ = marching_cubes(values, 0, gradient_direction="ascent")
    return Mesh(volume.to_world(vertices), faces.astype(np.int64))
