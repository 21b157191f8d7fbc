"""Triangulation of the polygons in mesh files."""

from typing import NamedTuple

import numpy as np


class RaggedArray(NamedTuple):
    """Rows of different lengths.

    Attributes:
        lengths: Length of each row, ``(N,)``.
        values: The concatenated rows, ``(lengths.sum(),)``.
    """

    lengths: np.ndarray
    values: np.ndarray


class Triangulation(NamedTuple):
    """The triangles of a list of polygons, in the polygons' order.

    Attributes:
        faces: Vertex indices, int64, ``(F, 3)``.
        corner_indices: Indices into the concatenated corners of the polygons, ``(F, 3)``.
        polygon_indices: The polygon of each triangle, ``(F,)``.
    """

    faces: np.ndarray
    corner_indices: np.ndarray
    polygon_indices: np.ndarray


def triangulate_polygons(polygons: RaggedArray, vertices: np.ndarray) -> Triangulation:
    """Split polygons into triangles that cover the same area, also if they are concave.

    A polygon becomes a fan around its first vertex, unless that would invert a triangle.

    Args:
        polygons: Vertex indices of each polygon. One with under three vertices is dropped.
        vertices: Coordinates, ``(V, 3)``.

    Returns:
        The triangles.

    Raises:
        ValueError: If an index is out of range.
    """
    lengths = polygons.lengths
    indices = polygons.values.astype(np.int64)
    triangle_counts = (lengths - 2).clip(0)
    polygon_indices = np.repeat(np.arange(len(lengths)), triangle_counts)
    polygon_starts = np.cumsum(lengths) - lengths
    fan_starts = np.cumsum(triangle_counts) - triangle_counts
    first_corners = polygon_starts[polygon_indices]
    second_corners = first_corners + np.arange(len(first_corners)) - fan_starts[polygon_indices] + 1
    corners = np.stack([first_corners, second_corners, second_corners + 1], 1)
    faces = indices[corners]
    if len(faces) and not 0 <= faces.min() <= faces.max() < len(vertices):
        raise ValueError("a face refers to a vertex that does not exist")
    if lengths.max(initial=0) <= 3:
        return Triangulation(faces, corners, polygon_indices)

    with np.errstate(invalid="ignore", over="ignore"):  # a file may have infinite coordinates
        a, b, c = (vertices[column].astype(float) for column in faces.T)
        area_vectors = np.cross(b - a, c - a)
        sums = [np.bincount(polygon_indices, column, len(lengths)) for column in area_vectors.T]
        normals = np.stack(sums, 1)
        is_inverted = np.einsum("ij,ij->i", area_vectors, normals[polygon_indices]) < 0
        concave_indices = np.unique(polygon_indices[is_inverted])
        quads = concave_indices[lengths[concave_indices] == 4]
        corners[fan_starts[quads]] = polygon_starts[quads, None] + (0, 1, 3)
        corners[fan_starts[quads] + 1] = polygon_starts[quads, None] + (1, 2, 3)
        for index in concave_indices[lengths[concave_indices] > 4]:
            start = polygon_starts[index]
            points = vertices[indices[start : start + lengths[index]]].astype(float)
            rows = slice(fan_starts[index], fan_starts[index] + triangle_counts[index])
            corners[rows] = start + _clip_ears(points, normals[index])
    return Triangulation(indices[corners], corners, polygon_indices)


def _clip_ears(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Triangulate a polygon, ``(N, 3)``, that winds counterclockwise about ``normal``."""
    axis = np.abs(normal).argmax()
    offsets = points - points[0]
    plane = offsets[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * offsets[:, (axis + 2) % 3]
    remaining = list(range(len(points)))
    triangles = []
    position = 0
    rejected_count = 0
    while len(remaining) > 3:
        position %= len(remaining)
        triangle = [remaining[position + step - len(remaining)] for step in (0, 1, 2)]
        if _is_ear(plane[triangle], plane):
            triangles.append(triangle)
            remaining.remove(triangle[1])
            rejected_count = 0
        elif rejected_count > len(remaining):  # the polygon crosses itself
            break
        else:
            rejected_count += 1
        position += 1
    fan = [[remaining[0], *remaining[index : index + 2]] for index in range(1, len(remaining) - 1)]
    return np.array(triangles + fan)


def _is_ear(corners: np.ndarray, points: np.ndarray) -> bool:
    """Test for a counterclockwise triangle that contains no other point. Both are complex."""
    edges = corners[[1, 2, 0]] - corners
    if (edges[0].conjugate() * edges[1]).imag <= 0:
        return False
    offsets = points - corners[:, None]
    is_inside = ((edges.conjugate()[:, None] * offsets).imag >= 0) & (offsets != 0)
    return not is_inside.all(0).any()
