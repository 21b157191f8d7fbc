"""Triangulation of a hole: in a plane with new interior vertices, or in space without them.

Points in a plane are complex numbers.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.spatial import Delaunay, KDTree

from pointmend.inference.repair.holes import Hole
from pointmend.inference.repair.topology import encode_edges, label_components

_MAX_GRID_POINT_COUNT = 4000
_MIN_LARGE_HOLE_RESOLUTION = 12  # edges per radius
_MIN_RIM_CLEARANCE = 0.7  # in grid spacings
_SMOOTHING_WIDTHS = (0, 1, 2, 4, 16, 64)  # in rim edges
_SEPARATION = 0.1  # in rim edges
_FRAME_CORNERS = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
_MAX_SPATIAL_VERTEX_COUNT = 200  # the time is cubic
_MAX_REFINED_LENGTH = 1.3  # in rim edges
_MAX_REFINEMENT_COUNT = 60
_FOLD_PENALTY = 2.0
_EXISTING_EDGE_PENALTY = 1e6


class Layout(NamedTuple):
    """The connectivity of a patch. Its first N vertices are the rim's, and M are new.

    Attributes:
        faces: ``(T, 3)``.
        coordinates: Preliminary positions, which determine its edge weights, ``(N + M, 3)``.
    """

    faces: np.ndarray
    coordinates: np.ndarray


def triangulate_projection(hole: Hole, points: np.ndarray) -> Layout | None:
    """Triangulate the rim's projection onto its plane.

    Args:
        hole: The hole.
        points: The mesh's vertices, ``(V, 3)``.

    Returns:
        The result of ``triangulate_outline``.
    """
    if len(hole.vertices) == 3:
        return Layout(np.array([[0, 1, 2]]), points[hole.vertices])
    return triangulate_outline(hole, hole.project_points(points[hole.vertices]))


def triangulate_outline(hole: Hole, outline: np.ndarray) -> Layout | None:
    """Triangulate an image of the rim in a plane, which is smoothed until it does not cross itself.

    Args:
        hole: The hole.
        outline: The image of each rim vertex, ``(N,)``, with the gap to the left of each edge.

    Returns:
        The layout, or None if no smoothing suffices.
    """
    outline = _separate_repeated_vertices(hole, outline)
    loops = np.split(outline, np.flatnonzero(hole.successors < np.arange(len(outline)))[:-1] + 1)
    for width in _SMOOTHING_WIDTHS:
        if 4 * width > len(outline):
            break
        smoothed = np.concatenate([_smooth_loop(loop, width) for loop in loops])
        layout = _triangulate_polygon(hole, smoothed)
        if layout is not None:
            return layout
    return None


def triangulate_disk(hole: Hole, points: np.ndarray) -> Layout | None:
    """Triangulate a circle with the rim's edge lengths, which suits a rim of any curvature.

    Args:
        hole: The hole.
        points: The mesh's vertices, ``(V, 3)``.

    Returns:
        The layout, or None if the hole has several loops.
    """
    if hole.successors[-1]:
        return None
    rim = points[hole.vertices]
    distances = np.linalg.norm(rim - np.roll(rim, 1, 0), axis=1).cumsum()
    return _triangulate_polygon(hole, hole.radius * np.exp(2j * np.pi * distances / distances[-1]))


def triangulate_in_space(
    hole: Hole, points: np.ndarray, rim_normals: np.ndarray, edge_keys: np.ndarray
) -> Layout | None:
    """Connect the rim's vertices by dynamic programming, with little area and few sharp folds.

    Args:
        hole: The hole.
        points: The mesh's vertices, ``(V, 3)``.
        rim_normals: The normal of the face along each rim edge, ``(N, 3)``.
        edge_keys: The mesh's sorted edges, which the patch avoids.

    Returns:
        The layout, or None if the hole has several loops or too many vertices.
    """
    count = len(hole.vertices)
    if hole.successors[-1] or count > _MAX_SPATIAL_VERTEX_COUNT:
        return None
    rim = points[hole.vertices]
    # At [i, j], for the polygon from vertex i to j: its cost, and its triangle on the chord.
    costs = np.zeros((count, count))
    apexes = np.zeros((count, count), np.int64)
    normals = np.zeros((count, count, 3))
    normals[np.arange(count - 1), np.arange(1, count)] = rim_normals[:-1]
    for span in range(2, count):
        first = np.arange(count - span)[:, None]
        last = first + span
        middle = first + np.arange(1, span)
        vectors = np.cross(rim[middle] - rim[first], rim[last] - rim[first])
        areas = np.linalg.norm(vectors, axis=2)
        vectors /= areas.clip(np.finfo(float).tiny)[..., None]
        totals = costs[first, middle] + costs[middle, last] + areas
        neighbors = [(first, middle), (middle, last)]
        if span == count - 1:
            normals[0, span] = rim_normals[-1]
            neighbors.append((first, last))
        for start, end in neighbors:
            folds = 1 - (vectors * normals[start, end]).sum(2)
            totals += _FOLD_PENALTY * folds**2 * ((rim[start] - rim[end]) ** 2).sum(2)
        best = first, totals.argmin(1)[:, None]
        is_existing = contains_edges(edge_keys, hole.vertices[first], hole.vertices[last])
        is_existing |= hole.vertices[first] == hole.vertices[last]
        costs[first, last] = totals[best] + _EXISTING_EDGE_PENALTY * is_existing
        apexes[first, last] = middle[best]
        normals[first, last] = vectors[best]

    faces = []
    chords = [(0, count - 1)]
    while chords:
        low, high = chords.pop()
        if high - low > 1:
            apex = int(apexes[low, high])
            faces.append((low, apex, high))
            chords += [(low, apex), (apex, high)]
    return Layout(np.array(faces), rim)


def split_edges(layout: Layout, sources: np.ndarray, targets: np.ndarray) -> Layout:
    """Insert a vertex at the middle of some inner edges.

    Args:
        layout: Any layout.
        sources: One end of each edge, ``(E,)``.
        targets: The other end, ``(E,)``.

    Returns:
        The layout with E more vertices.
    """
    faces, coordinates = layout
    for index, edge in enumerate(zip(sources, targets, strict=True), len(coordinates)):
        rows = np.flatnonzero((faces == edge[0]).any(1) & (faces == edge[1]).any(1))
        first_halves, second_halves = (
            np.where(faces[rows] == end, index, faces[rows]) for end in edge
        )
        faces = np.concatenate([faces, second_halves])
        faces[rows] = first_halves
    midpoints = (coordinates[sources] + coordinates[targets]) / 2
    return Layout(faces, np.concatenate([coordinates, midpoints]))


def refine_layout(layout: Layout, hole: Hole, points: np.ndarray) -> Layout:
    """Give a layout interior vertices, so that it can bend: halve its inner edges, repeatedly.

    Args:
        layout: With positions in the mesh's frame.
        hole: Its hole.
        points: The mesh's vertices, ``(V, 3)``.

    Returns:
        A layout of the same surface, with edges about as long as the rim's.
    """
    faces, coordinates = layout
    rim = points[hole.vertices]
    rim_lengths = np.linalg.norm(rim[hole.successors] - rim, axis=1)
    # The face on a rim edge keeps an edge of over half its length, however often it is split.
    max_length = _MAX_REFINED_LENGTH * max(rim_lengths.mean(), rim_lengths.max() / 2)
    for _ in range(_MAX_REFINEMENT_COUNT):
        sources = faces.ravel()
        targets = faces[:, [1, 2, 0]].ravel()
        lengths = np.linalg.norm(coordinates[sources] - coordinates[targets], axis=1)
        keys, edges, counts = np.unique(
            encode_edges(sources, targets), return_inverse=True, return_counts=True
        )
        # An edge is split if it is the longest inner edge of both of its faces.
        scores = np.where((counts[edges] == 2) & (lengths > max_length), lengths, 0).reshape(-1, 3)
        longest = (3 * np.arange(len(faces)) + scores.argmax(1))[scores.any(1)]
        is_split = np.bincount(edges[longest], minlength=len(keys)) == 2
        half_edges = longest[is_split[edges[longest]]]
        if not len(half_edges) or len(coordinates) > _MAX_GRID_POINT_COUNT:
            break
        midpoints = len(coordinates) + np.cumsum(is_split)[edges[half_edges]] - 1
        coordinates = np.pad(coordinates, ((0, is_split.sum()), (0, 0)))
        coordinates[midpoints] = coordinates[[sources[half_edges], targets[half_edges]]].mean(0)
        apexes = faces[:, [2, 0, 1]].ravel()[half_edges]
        faces = np.concatenate(
            [
                np.delete(faces, half_edges // 3, 0),
                np.stack([sources[half_edges], midpoints, apexes], 1),
                np.stack([midpoints, targets[half_edges], apexes], 1),
            ]
        )
    return Layout(faces, coordinates)


def contains_edges(edge_keys: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Look up edges in a sorted array.

    Args:
        edge_keys: Sorted results of ``encode_edges``, ``(E,)``.
        sources: Vertex indices, of any shape.
        targets: Vertex indices, of the same shape.

    Returns:
        A mask of that shape.
    """
    keys = encode_edges(sources, targets)
    return edge_keys.take(np.searchsorted(edge_keys, keys), mode="clip") == keys


def _separate_repeated_vertices(hole: Hole, outline: np.ndarray) -> np.ndarray:
    """Move each visit of a repeated vertex slightly into its own gap."""
    _, groups, counts = np.unique(hole.vertices, return_inverse=True, return_counts=True)
    if counts.max() == 1:
        return outline
    outgoing = outline[hole.successors] - outline
    incoming = outgoing[np.argsort(hole.successors)]
    bisectors = 1j * np.sign(np.sign(incoming) + np.sign(outgoing))
    distances = _SEPARATION * np.minimum(np.abs(incoming), np.abs(outgoing))
    return outline + (counts[groups] > 1) * distances * bisectors


def _smooth_loop(loop: np.ndarray, width: int) -> np.ndarray:
    """Convolve a closed curve with a Gaussian of ``width`` vertices, or fewer for a short one."""
    if not width:
        return loop
    exponents = -2 * (np.pi * min(width, len(loop) / 8) * np.fft.fftfreq(len(loop))) ** 2
    return np.fft.ifft(np.fft.fft(loop) * np.exp(exponents))


def _triangulate_polygon(hole: Hole, outline: np.ndarray) -> Layout | None:
    """Compute a constrained Delaunay triangulation, or None if the outline crosses itself."""
    rim_count = len(outline)
    successors = hole.successors
    grid = np.empty(0, complex) if hole.is_cut else _build_grid(hole, outline)
    # The frame keeps collinear rim vertices off the convex hull, where they would form slivers.
    coordinates = np.concatenate([outline, grid, 3 * np.abs(outline).max() * _FRAME_CORNERS])
    if not outline.any():
        return None
    delaunay_faces = Delaunay(_split_complex(coordinates)).simplices.astype(np.int64)
    faces = _insert_rim_edges(delaunay_faces, coordinates, successors)
    if faces is None:
        return None

    # Flood from the left of each rim edge, without crossing one.
    sources = faces.ravel()
    targets = faces[:, [1, 2, 0]].ravel()
    padded_successors = np.concatenate([successors, np.full(len(coordinates) - rim_count, -1)])
    is_forward = padded_successors[sources] == targets
    is_backward = padded_successors[targets] == sources
    half_edges = np.flatnonzero(~is_forward & ~is_backward)
    keys = encode_edges(sources[half_edges], targets[half_edges])
    order = np.argsort(keys)
    is_pair = np.diff(keys[order]) == 0
    face_indices = half_edges[order] // 3
    labels = label_components(len(faces), face_indices[:-1][is_pair], face_indices[1:][is_pair])
    inner_labels = labels[np.flatnonzero(is_forward) // 3]
    faces = faces[labels == inner_labels[0]]
    if np.ptp(inner_labels) or faces.max() >= len(coordinates) - len(_FRAME_CORNERS):
        return None
    used_indices, faces = np.unique(faces, return_inverse=True)
    return Layout(faces, np.pad(_split_complex(coordinates[used_indices]), ((0, 0), (0, 1))))


def _build_grid(hole: Hole, outline: np.ndarray) -> np.ndarray:
    """Cover the outline's bounding box with a triangular grid that stays clear of the outline."""
    edges = outline[hole.successors] - outline
    width = np.ptp(outline.real)
    height = np.ptp(outline.imag)
    spacing = np.abs(edges).mean()
    if hole.is_large:
        spacing = min(spacing, hole.radius / _MIN_LARGE_HOLE_RESOLUTION)
    spacing = max(spacing, np.sqrt(width * height / _MAX_GRID_POINT_COUNT))
    if min(width, height) <= 2 * _MIN_RIM_CLEARANCE * spacing:
        return np.empty(0, complex)
    row_spacing = spacing * np.sqrt(0.75)
    columns = np.arange(-int(width / spacing / 2) - 1, int(width / spacing / 2) + 1)
    rows = np.arange(-int(height / row_spacing / 2), int(height / row_spacing / 2) + 1)[:, None]
    center = complex(outline.real.min() + width / 2, outline.imag.min() + height / 2)
    grid = (center + (columns + rows % 2 / 2) * spacing + 1j * rows * row_spacing).ravel()
    counts = (2 * np.abs(edges) / spacing).astype(int) + 1
    steps = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
    samples = outline.repeat(counts) + (edges / counts).repeat(counts) * steps
    clearance = _MIN_RIM_CLEARANCE * spacing
    tree = KDTree(_split_complex(samples))
    return grid[tree.query(_split_complex(grid), distance_upper_bound=clearance)[0] > clearance]


def _insert_rim_edges(
    faces: np.ndarray, coordinates: np.ndarray, successors: np.ndarray
) -> np.ndarray | None:
    """Flip edges until the rim's are present (Sloan's algorithm). Return None if two cross."""
    rim_count = len(successors)
    edges = np.stack([faces.ravel(), faces[:, [1, 2, 0]].ravel()], 1)
    keys = np.sort(encode_edges(*edges.T))
    missing_indices = np.flatnonzero(~contains_edges(keys, np.arange(rim_count), successors))
    if not len(missing_indices):
        return faces
    apexes = dict(
        zip(map(tuple, edges.tolist()), faces[:, [2, 0, 1]].ravel().tolist(), strict=True)
    )
    edges = edges[edges[:, 0] < edges[:, 1]]
    rim_edges = {frozenset(edge) for edge in enumerate(successors.tolist())}
    for start in missing_indices.tolist():
        end = int(successors[start])
        segment = coordinates[[start, end]]
        queue = deque(np.flatnonzero(_are_crossing(*segment, *coordinates[edges.T])))
        remaining_steps = (len(queue) + 1) ** 2
        while queue:
            index = queue.popleft()
            a, b = edges[index].tolist()
            remaining_steps -= 1
            if frozenset((a, b)) in rim_edges or remaining_steps < 0:
                return None
            c = apexes[a, b]
            d = apexes[b, a]
            if _are_crossing(*coordinates[[a, b, c, d]]):  # the quadrilateral is convex
                del apexes[a, b], apexes[b, a]
                apexes |= {(a, d): c, (d, c): a, (c, a): d, (d, b): c, (b, c): d, (c, d): b}
                edges[index] = c, d
            if _are_crossing(*segment, *coordinates[edges[index]]):
                queue.append(index)
        if (start, end) not in apexes:
            return None
    return np.array([(a, b, c) for (a, b), c in apexes.items() if a < b and a < c])


def _are_crossing(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Test whether the segments ab and cd cross in their interiors."""
    separates_cd = _compute_turns(a, b, c) * _compute_turns(a, b, d) < 0
    return separates_cd & (_compute_turns(c, d, a) * _compute_turns(c, d, b) < 0)


def _compute_turns(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Compute twice the signed area of abc. A complex product would not give exactly 0 for abb."""
    return (b - a).real * (c - a).imag - (b - a).imag * (c - a).real


def _split_complex(values: np.ndarray) -> np.ndarray:
    """Convert complex numbers, ``(N,)``, to coordinates, ``(N, 2)``."""
    return np.stack([values.real, values.imag], 1)
