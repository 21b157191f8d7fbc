"""Uniform random sampling of a mesh's surface."""

import numpy as np

from pointmend.ops.backends.numba.jit import jit_inline, jit_kernel, jit_task
from pointmend.structures import Mesh

_BINS_PER_FACE = 4
_MIN_NORM = 1e-30  # avoids a division by zero


@jit_task
def _measure_faces(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the unit normals, ``(F, 3)``, and the cumulative sum of twice the areas, ``(F,)``."""
    normals = np.empty((len(faces), 3))
    cumulative_areas = np.empty(len(faces))
    total_area = 0.0
    for face in range(len(faces)):
        a = faces[face, 0]
        b = faces[face, 1]
        c = faces[face, 2]
        squared_norm = 0.0
        for axis, i, j in ((2, 0, 1), (0, 1, 2), (1, 2, 0)):
            cross = (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
            cross -= (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            normals[face, axis] = cross
            squared_norm += cross * cross
        norm = np.sqrt(squared_norm)
        inverse_norm = 1 / max(norm, _MIN_NORM)
        for axis in range(3):
            normals[face, axis] *= inverse_norm
        total_area += norm
        cumulative_areas[face] = total_area
    return normals, cumulative_areas


@jit_task
def _build_face_table(cumulative_areas: np.ndarray, bin_count: int) -> np.ndarray:
    """List the first face in each equal bin of the area, which saves a binary search per point."""
    first_faces = np.empty(bin_count, np.intp)
    face = 0
    for bin_index in range(bin_count):
        bin_start = cumulative_areas[-1] * bin_index / bin_count
        while face < len(cumulative_areas) - 1 and cumulative_areas[face] <= bin_start:
            face += 1
        first_faces[bin_index] = face
    return first_faces


@jit_inline
def _find_face(cumulative_areas: np.ndarray, first_faces: np.ndarray, area_fraction: float) -> int:
    """Return the face at a fraction, in [0, 1), of the total area."""
    face = first_faces[int(area_fraction * len(first_faces))]
    area = cumulative_areas[-1] * area_fraction
    while face < len(cumulative_areas) - 1 and cumulative_areas[face] <= area:
        face += 1
    return face


@jit_inline
def _interpolate_point(
    vertices: np.ndarray,
    faces: np.ndarray,
    face: int,
    u: float,
    v: float,
    points: np.ndarray,
    index: int,
) -> None:
    """Set ``points[index]`` to the point of ``face`` that two uniform values select."""
    # Two sorted uniform values divide [0, 1] into uniform barycentric coordinates.
    low = min(u, v)
    high = max(u, v)
    for axis in range(3):
        points[index, axis] = (
            low * vertices[faces[face, 0], axis]
            + (high - low) * vertices[faces[face, 1], axis]
            + (1 - high) * vertices[faces[face, 2], axis]
        )


@jit_kernel
def _map_to_surface(vertices: np.ndarray, faces: np.ndarray, samples: np.ndarray) -> None:
    """Replace uniform ``samples`` in [0, 1), ``(N, 3)``, with surface points, in place."""
    _, cumulative_areas = _measure_faces(vertices, faces)
    first_faces = _build_face_table(cumulative_areas, _BINS_PER_FACE * len(faces))
    for i in range(len(samples)):
        face = _find_face(cumulative_areas, first_faces, np.float64(samples[i, 0]))
        _interpolate_point(vertices, faces, face, samples[i, 1], samples[i, 2], samples, i)


def sample_surface(mesh: Mesh, point_count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample points uniformly by area.

    Args:
        mesh: A mesh with at least one face.
        point_count: The number of points.
        rng: The source of randomness.

    Returns:
        Points in random order, ``(point_count, 3)``, in float32.
    """
    points = rng.random((point_count, 3), np.float32)
    _map_to_surface(*get_kernel_arrays(mesh), points)
    return points


@jit_kernel
def _map_to_surface_with_normals(
    vertices: np.ndarray, faces: np.ndarray, samples: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Map uniform ``samples`` in [0, 1), ``(3, N)``, to points and normals, each ``(N, 3)``."""
    face_normals, cumulative_areas = _measure_faces(vertices, faces)
    point_count = samples.shape[1]
    first_faces = _build_face_table(cumulative_areas, max(1, point_count // 2))
    points = np.empty((point_count, 3))
    normals = np.empty((point_count, 3))
    for i in range(point_count):
        face = _find_face(cumulative_areas, first_faces, samples[0, i])
        _interpolate_point(vertices, faces, face, samples[1, i], samples[2, i], points, i)
        for axis in range(3):
            normals[i, axis] = face_normals[face, axis]
    return points, normals


def sample_surface_with_normals(
    mesh: Mesh, point_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sample points uniformly by area, in double precision, with the normals of their faces.

    Args:
        mesh: A mesh with at least one face.
        point_count: The number of points.
        rng: The source of randomness.

    Returns:
        The points and their unit normals, each ``(point_count, 3)``, in float64.
    """
    vertices, faces = get_kernel_arrays(mesh, np.float64)
    return _map_to_surface_with_normals(vertices, faces, rng.random((3, point_count)))


def get_kernel_arrays(mesh: Mesh, dtype: type = np.float32) -> tuple[np.ndarray, np.ndarray]:
    """Validate a mesh for compiled kernels, which do not check bounds, and convert its arrays.

    Args:
        mesh: A mesh with at least one face.
        dtype: The type of the vertices.

    Returns:
        Contiguous vertices, ``(V, 3)``, and faces, ``(F, 3)`` in int32.
    """
    faces = np.ascontiguousarray(mesh.faces, np.int32)
    if not len(faces):
        raise ValueError("mesh must have at least one face, got 0")
    if faces.min() < 0 or faces.max() >= len(mesh.vertices):
        raise ValueError(
            f"mesh.faces must refer to its {len(mesh.vertices)} vertices, "
            f"got indices from {faces.min()} to {faces.max()}"
        )
    return np.ascontiguousarray(mesh.vertices, dtype), faces
