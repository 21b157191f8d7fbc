"""Occupancy labels for meshes that need not be watertight."""

from functools import cached_property

import numpy as np

from pointmend.geometry.frames import VIEW_AXES
from pointmend.geometry.surface_sampling import get_kernel_arrays, sample_surface_with_normals
from pointmend.ops.backends.numba.jit import jit_inline, jit_kernel
from pointmend.structures import Mesh

_RESOLUTION = 96  # pixels across a normalized shape
_FAR_DEPTH = 9.0  # beyond any normalized shape
_MIN_OUTSIDE_VIEWS = 2
_PROBE_DISTANCE = 0.014  # from the surface; more than the error of a pixel
_SHEET_HALF_THICKNESS = 0.004  # assigned to a sheet or a wire
# The distribution of the training queries.
_NORMAL_OFFSET_SIGMAS = (0.006, 0.018)
_ISOTROPIC_OFFSET_SIGMA = 0.04
_BOX_MARGIN = 0.12
_THIN_OFFSET_FACTOR = 0.15

# For each of 13 axes, which are viewed from both ends: from xyz to column, row and depth.
# numba caches a kernel only if its constant arrays are contiguous.
_PROJECTIONS = np.ascontiguousarray(VIEW_AXES * (_RESOLUTION - 1, _RESOLUTION - 1, 1), np.float32)
_PIXEL_CENTER = np.float32((_RESOLUTION - 1) / 2)


@jit_inline
def _compute_dot_product(x: float, y: float, z: float, axis: int, coordinate: int) -> np.float32:
    """Project a point onto one column of ``_PROJECTIONS``, rounding like a float32 ``matmul``."""
    value = np.float32(x) * _PROJECTIONS[axis, 0, coordinate]
    # A product of two float32 is exact in float64, so these are fused multiply-adds.
    value = np.float32(np.float64(np.float32(y)) * _PROJECTIONS[axis, 1, coordinate] + value)
    return np.float32(np.float64(np.float32(z)) * _PROJECTIONS[axis, 2, coordinate] + value)


@jit_inline
def _project_point(x: float, y: float, z: float, axis: int) -> tuple[np.float32, ...]:
    """Return the column, the row and the depth of a point on one axis."""
    return (
        _compute_dot_product(x, y, z, axis, 0) + _PIXEL_CENTER,
        _compute_dot_product(x, y, z, axis, 1) + _PIXEL_CENTER,
        _compute_dot_product(x, y, z, axis, 2),
    )


@jit_inline
def _rasterize_face(vertices: np.ndarray, a: int, b: int, c: int, depth_map: np.ndarray) -> None:
    """Add the face with the projected corners a, b and c to ``depth_map``, ``(H * W, 2)``."""
    # Sort the corners by y, for scanline rasterization.
    if vertices[a, 1] > vertices[b, 1]:
        a, b = b, a
    if vertices[b, 1] > vertices[c, 1]:
        b, c = c, b
    if vertices[a, 1] > vertices[b, 1]:
        a, b = b, a
    ax = vertices[a, 0]
    ay = vertices[a, 1]
    az = vertices[a, 2]
    # The corners b and c, relative to a.
    bx = vertices[b, 0] - ax
    by = vertices[b, 1] - ay
    bz = vertices[b, 2] - az
    cx = vertices[c, 0] - ax
    cy = vertices[c, 1] - ay
    cz = vertices[c, 2] - az
    first_row = max(int(np.ceil(ay)), 0)
    last_row = min(int(np.floor(ay + cy)), _RESOLUTION - 1)
    area = bx * cy - cx * by
    if first_row > last_row or abs(area) < 1e-6:
        return
    dz_dx = (bz * cy - cz * by) / area
    dz_dy = (cz * bx - bz * cx) / area
    long_slope = np.float64(cx) / cy
    lower_slope = np.float64(bx) / max(by, 1e-9)
    upper_slope = np.float64(cx - bx) / max(cy - by, 1e-9)
    for row in range(first_row, last_row + 1):
        y = row - ay
        long_edge_x = long_slope * y
        short_edge_x = lower_slope * y if y < by else bx + upper_slope * (y - by)
        first_column = int(np.ceil(ax + min(long_edge_x, short_edge_x) - 1e-4))
        last_column = int(np.floor(ax + max(long_edge_x, short_edge_x) + 1e-4))
        for column in range(max(first_column, 0), min(last_column + 1, _RESOLUTION)):
            depth = np.float32(az + dz_dy * y + dz_dx * (column - ax))
            pixel = np.uint64(row * _RESOLUTION + column)  # unsigned, so numba adds no wraparound
            depth_map[pixel, 0] = min(depth_map[pixel, 0], depth)
            depth_map[pixel, 1] = max(depth_map[pixel, 1], depth)


@jit_kernel
def _render_depth_maps(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the minimum and the maximum depth of each pixel on each axis, ``(13, H * W, 2)``."""
    projected = np.empty_like(vertices)
    depth_maps = np.empty((len(_PROJECTIONS), _RESOLUTION * _RESOLUTION, 2), np.float32)
    for axis in range(len(_PROJECTIONS)):
        for i in range(len(vertices)):
            coordinates = _project_point(vertices[i, 0], vertices[i, 1], vertices[i, 2], axis)
            projected[i, 0], projected[i, 1], projected[i, 2] = coordinates
        depth_map = depth_maps[axis]
        for pixel in range(len(depth_map)):
            depth_map[pixel, 0] = _FAR_DEPTH
            depth_map[pixel, 1] = -_FAR_DEPTH
        for face in range(len(faces)):
            _rasterize_face(projected, faces[face, 0], faces[face, 1], faces[face, 2], depth_map)
    return depth_maps


@jit_inline
def _is_inside(depth_maps: np.ndarray, x: float, y: float, z: float) -> bool:
    """Return whether too few views see a point. Most outside points need only a few axes."""
    view_count = 0
    for axis in range(len(depth_maps)):
        column, row, depth = _project_point(x, y, z, axis)
        column = np.rint(column)
        row = np.rint(row)
        if not (0 <= row < _RESOLUTION and 0 <= column < _RESOLUTION):
            return False
        pixel = np.uint64(row * _RESOLUTION + column)
        view_count += int(depth < depth_maps[axis, pixel, 0])
        view_count += int(depth > depth_maps[axis, pixel, 1])
        if view_count >= _MIN_OUTSIDE_VIEWS:
            return False
    return True


@jit_kernel
def _classify_points(depth_maps: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return whether each of ``points``, ``(N, 3)``, is inside, ``(N,)``."""
    is_inside = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        is_inside[i] = _is_inside(depth_maps, points[i, 0], points[i, 1], points[i, 2])
    return is_inside


@jit_kernel
def _select_outer_points(
    depth_maps: np.ndarray, points: np.ndarray, normals: np.ndarray, max_count: int
) -> np.ndarray:
    """Return the first ``max_count`` points with a probe outside on either side, in float32."""
    selected = np.empty((max_count, 3), np.float32)
    count = 0
    for i in range(len(points)):
        if count == max_count:
            break
        # An inside probe costs all axes, so the one that leads away from the center goes first.
        alignment = 0.0
        for coordinate in range(3):
            alignment += points[i, coordinate] * normals[i, coordinate]
        outward_distance = _PROBE_DISTANCE if alignment > 0 else -_PROBE_DISTANCE
        for distance in (outward_distance, -outward_distance):
            x = points[i, 0] + distance * normals[i, 0]
            y = points[i, 1] + distance * normals[i, 1]
            z = points[i, 2] + distance * normals[i, 2]
            if not _is_inside(depth_maps, x, y, z):
                for coordinate in range(3):
                    selected[count, coordinate] = points[i, coordinate]
                count += 1
                break
    return selected[:count]


class MeshOccupancy:
    """The inside of a mesh: the points that fewer than 2 of 26 orthographic views see.

    Inner surfaces, flipped faces and small cracks therefore do not matter. The result is
    unreliable within about 0.007 of the surface. The views are rendered once, on first use.

    Args:
        mesh: A normalized mesh.
    """

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh

    @cached_property
    def _depth_maps(self) -> np.ndarray:
        return _render_depth_maps(*get_kernel_arrays(self.mesh))

    def classify_points(self, points: np.ndarray) -> np.ndarray:
        """Classify points as inside or outside.

        Args:
            points: ``(N, 3)``.

        Returns:
            A mask, ``(N,)``, true inside.
        """
        points = np.ascontiguousarray(points, np.float32)
        return _classify_points(self._depth_maps, points)

    def sample_outer_surface(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample uniformly from the faces that are visible from outside.

        Args:
            count: Number of points. They repeat if over a third of the surface is hidden.
            rng: The random number generator.

        Returns:
            ``(count, 3)`` float32.
        """
        points, normals = sample_surface_with_normals(self.mesh, 3 * count // 2, rng)
        outer = _select_outer_points(self._depth_maps, points, normals, count)
        return np.resize(outer, (count, 3))

    def sample_queries(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Sample labeled points around the mesh for training an occupancy field.

        9/16 of the queries are offset along a normal, where the side of the face gives the exact
        label. They fall evenly on both sides of a thick part, so a classifier's 0.5 level is the
        median surface. At a thin part, half of them lie inside, so that it survives when its
        position is uncertain. 4/16 are offset isotropically, and 3/16 are uniform in the expanded
        bounding box.

        Args:
            count: Number of queries.
            rng: The random number generator.

        Returns:
            The queries, ``(count, 3)``, and their labels, ``(count,)``, 1 inside, in float32.
        """
        normal_count = count * 9 // 16
        surface_count = count * 13 // 16
        points, normals = sample_surface_with_normals(self.mesh, surface_count, rng)
        origins = points[:normal_count]
        normals = normals[:normal_count]
        offsets = rng.standard_normal(normal_count) * rng.choice(
            _NORMAL_OFFSET_SIGMAS, normal_count
        )
        jitter = _ISOTROPIC_OFFSET_SIGMA * rng.standard_normal((surface_count - normal_count, 3))
        lower = self.mesh.vertices.min(0) - _BOX_MARGIN
        upper = self.mesh.vertices.max(0) + _BOX_MARGIN
        uniform = rng.uniform(lower, upper, (count - surface_count, 3))
        queries = np.concatenate(
            [origins + offsets[:, None] * normals, points[normal_count:] + jitter, uniform]
        )

        probes = (origins + _PROBE_DISTANCE * normals, origins - _PROBE_DISTANCE * normals)
        occupancy = self.classify_points(np.concatenate([queries, *probes]))
        labels, is_inside_above, is_inside_below = np.split(
            occupancy, [count, count + normal_count]
        )
        is_thin = ~is_inside_above & ~is_inside_below
        offsets[is_thin & (rng.random(normal_count) < 0.5)] *= _THIN_OFFSET_FACTOR
        queries[:normal_count] = origins + offsets[:, None] * normals
        side_labels = np.where(offsets > 0, is_inside_above, is_inside_below)
        side_labels = np.where(is_thin, np.abs(offsets) < _SHEET_HALF_THICKNESS, side_labels)
        is_near = np.abs(offsets) < _PROBE_DISTANCE
        labels[:normal_count] = np.where(is_near, side_labels, labels[:normal_count])
        return queries.astype(np.float32), labels.astype(np.float32)


def compute_occupancy(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    """Classify points as inside or outside a mesh, as ``MeshOccupancy`` defines it.

    Args:
        mesh: A normalized mesh.
        points: ``(N, 3)``.

    Returns:
        A mask, ``(N,)``, true inside.
    """
    return MeshOccupancy(mesh).classify_points(points)
