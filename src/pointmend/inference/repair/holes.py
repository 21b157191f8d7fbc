"""The holes of a mesh: their rims, planes and the kind of patch that each needs."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from pointmend.inference.repair.topology import get_rim_vertices
from pointmend.structures import Mesh

# Deviations from the rim's plane, in radii of the rim.
_MAX_CUT_DEVIATION = 0.003
_MAX_JAGGED_CUT_DEVIATION = 0.04
_MAX_COPLANAR_OFFSET = 0.05
_MAX_ISLAND_OFFSET = 0.5

# Values of Hole.alignment.
_MIN_TANGENT_ALIGNMENT = 0.5  # the surface runs into the hole at under 60 degrees to its plane
_MIN_SMOOTH_ALIGNMENT = -0.3  # a smooth continuation of a wider flare would be a balloon
_MAX_SHEET_ALIGNMENT = -0.999

_MAX_OPPOSITE_COSINE = -0.9
_MIN_LARGE_RADIUS = 0.125  # in diagonals
_MIN_LARGE_VERTEX_COUNT = 21  # a coarser rim lacks whole polygons, which its corners determine
_CONTAINMENT_SAMPLE_COUNT = 16


@dataclass(frozen=True)
class Hole:
    """A gap in a mesh with a diagonal of 1. Loops after the first are islands or bores in it.

    Attributes:
        half_edges: The mesh's half-edge along each rim edge, ``(N,)``.
        vertices: The source vertex of each rim edge, ``(N,)``.
        successors: The index of the next rim edge in the same loop, ``(N,)``.
        center: The centroid of the first loop, ``(3,)``.
        axes: Two axes in its plane, and then the patch's normal, as rows, ``(3, 3)``.
        radius: Its root mean square distance from ``center``.
        deviation: Its root mean square distance from the plane, in radii.
        alignment: The mean cosine between the patch's normal and those of the adjacent faces. It is
            1 for a gap in a plane, 0 for the end of a tube, and -1 for the outline of a sheet.
    """

    half_edges: np.ndarray
    vertices: np.ndarray
    successors: np.ndarray
    center: np.ndarray
    axes: np.ndarray
    radius: float
    deviation: float
    alignment: float

    @property
    def is_cut(self) -> bool:
        """Whether the rim is planar and the surface meets it steeply, so that it closes flat."""
        return self.deviation < _MAX_CUT_DEVIATION and not self.is_tangent

    @property
    def is_sheet(self) -> bool:
        """Whether the rim is the outline of a flat surface, which a patch would coincide with."""
        return self.is_cut and self.alignment < _MAX_SHEET_ALIGNMENT

    @property
    def is_tangent(self) -> bool:
        """Whether the surface runs into the hole at a shallow angle to its plane."""
        return self.alignment >= _MIN_TANGENT_ALIGNMENT

    @property
    def is_outline(self) -> bool:
        """Whether the rim runs around a surface, rather than around a gap in one."""
        return self.alignment < -_MIN_TANGENT_ALIGNMENT

    @property
    def is_tube_end(self) -> bool:
        """Whether the rim is one loop, which the surface meets steeply."""
        return abs(self.alignment) < _MIN_TANGENT_ALIGNMENT and not self.successors[-1]

    @property
    def is_smooth(self) -> bool:
        """Whether a patch should continue the tangent planes at the rim."""
        is_planar = self.deviation < _MAX_JAGGED_CUT_DEVIATION
        return self.alignment >= (_MIN_TANGENT_ALIGNMENT if is_planar else _MIN_SMOOTH_ALIGNMENT)

    @property
    def is_large(self) -> bool:
        """Whether the rim alone does not determine the shape of the patch."""
        is_detailed = len(self.vertices) >= _MIN_LARGE_VERTEX_COUNT
        return self.radius > _MIN_LARGE_RADIUS and is_detailed and not self.is_cut

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Project points onto the plane.

        Args:
            points: ``(M, 3)``.

        Returns:
            Complex coordinates relative to ``center``, in which the rim runs counterclockwise.
        """
        return (points - self.center) @ (self.axes[0] + 1j * self.axes[1])


def build_holes(mesh: Mesh, loops: list[np.ndarray]) -> list[Hole]:
    """Measure boundary loops, and group those that bound the same gap.

    Args:
        mesh: A mesh with a diagonal of 1.
        loops: The result of ``find_boundary_loops``.

    Returns:
        The holes.
    """
    if not loops:
        return []
    holes = _measure_loops(mesh, loops)
    inner_indices = np.flatnonzero([not hole.is_tangent for hole in holes])
    tree = KDTree(np.array([hole.center for hole in holes])[inner_indices])
    parents: dict[int, int] = {}
    # From large to small, so that a loop ends up in the smallest hole around it.
    for index in sorted(range(len(holes)), key=lambda index: -holes[index].radius):
        hole = holes[index]
        if index in parents or hole.is_outline:
            continue
        for inner_index in inner_indices[tree.query_ball_point(hole.center, 2 * hole.radius)]:
            if _is_nested(holes[inner_index], hole, mesh.vertices):
                parents[inner_index] = index
    for inner_index, index in parents.items():
        holes[index] = merge_holes(holes[index], holes[inner_index])
    return [hole for index, hole in enumerate(holes) if index not in parents]


def merge_holes(first: Hole, second: Hole) -> Hole:
    """Combine two holes that one patch closes.

    Args:
        first: Gives the result its plane and its other measures.
        second: Its loops follow those of ``first``.

    Returns:
        The hole with the loops of both.
    """
    return replace(
        first,
        half_edges=np.concatenate([first.half_edges, second.half_edges]),
        vertices=np.concatenate([first.vertices, second.vertices]),
        successors=np.concatenate([first.successors, second.successors + len(first.vertices)]),
    )


def _measure_loops(mesh: Mesh, loops: list[np.ndarray]) -> list[Hole]:
    """Make a hole of each loop. Means are weighted by edge length."""
    counts = np.array([len(loop) for loop in loops])
    starts = np.cumsum(counts) - counts
    half_edges = np.concatenate(loops)
    sources, targets = get_rim_vertices(mesh.faces, half_edges)
    first = mesh.vertices[sources]
    second = mesh.vertices[targets]
    lengths = np.linalg.norm(second - first, axis=1) + np.finfo(float).tiny
    weights = lengths / np.add.reduceat(lengths, starts).repeat(counts)

    def average_loops(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat((values.T * weights).T, starts)

    centers = average_loops((first + second) / 2)
    offsets = first - centers.repeat(counts, 0)
    area_vectors = np.add.reduceat(np.cross(offsets, second - first), starts)
    normals = np.linalg.svd(area_vectors[:, None]).Vh[:, 0]  # a unit vector also without area
    normals[np.einsum("ij,ij->i", normals, area_vectors) < 0] *= -1
    edge_normals = normals.repeat(counts, 0)
    heights = np.einsum("ij,ij->i", offsets, edge_normals)
    planar_offsets = offsets - heights[:, None] * edge_normals
    covariances = average_loops(planar_offsets[:, :, None] * planar_offsets[:, None])
    major_axes = np.linalg.eigh(covariances).eigenvectors[:, :, 2]
    axes = np.stack([major_axes, np.cross(normals, major_axes), normals], 1)
    radii = np.sqrt(average_loops((offsets**2).sum(1)) + np.finfo(float).tiny)
    deviations = np.sqrt(average_loops(heights**2)) / radii
    face_normals = Mesh(mesh.vertices, mesh.faces[half_edges // 3]).face_normals()
    alignments = average_loops(np.einsum("ij,ij->i", face_normals, edge_normals))
    return [
        Hole(loop, vertices, np.arange(1, len(loop) + 1) % len(loop), *measures)
        for loop, vertices, *measures in zip(
            loops,
            np.split(sources, starts[1:]),
            centers,
            axes,
            radii,
            deviations,
            alignments,
            strict=True,
        )
    ]


def _is_nested(inner: Hole, outer: Hole, points: np.ndarray) -> bool:
    """Test for a loop that lies within another, near its plane, and winds the other way."""
    if inner.radius >= outer.radius or inner.axes[2] @ outer.axes[2] > _MAX_OPPOSITE_COSINE:
        return False
    is_island = inner.is_outline and outer.is_smooth
    max_offset = _MAX_ISLAND_OFFSET if is_island else _MAX_COPLANAR_OFFSET + 2 * outer.deviation
    if abs((inner.center - outer.center) @ outer.axes[2]) > max_offset * outer.radius:
        return False
    samples = inner.vertices[:: len(inner.vertices) // _CONTAINMENT_SAMPLE_COUNT + 1]
    outline = outer.project_points(points[outer.vertices])
    offsets = outline - outer.project_points(points[samples])[:, None]
    winding_angles = np.angle(offsets[:, outer.successors] * offsets.conjugate()).sum(1)
    return bool((winding_angles > 1.5 * np.pi).all())
