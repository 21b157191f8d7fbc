"""The volumes of a mesh's connected parts, and which of them are inside out or overlap."""

from typing import NamedTuple

import numpy as np

from pointmend.inference.repair.topology import (
    EdgeTable,
    get_rim_vertices,
    label_components,
    label_shells,
)
from pointmend.structures import Mesh

_MAX_COMPARED_SHELL_COUNT = 256  # each shell is compared with this many of the largest


class Shells(NamedTuple):
    """The result of ``measure_shells``.

    Attributes:
        is_inverted: Whether each vertex belongs to a closed shell that winds inward, ``(V,)``.
        volume: The sum of the shells' volumes once those are reversed. A cavity's is negative.
        max_overlap: An upper bound of the volume that the sum counts more than once.
        gap_error: An upper bound of the change in volume from closing the remaining gaps.
    """

    is_inverted: np.ndarray
    volume: float
    max_overlap: float
    gap_error: float


def measure_shells(mesh: Mesh) -> Shells:
    """Measure the shells. One that winds against a shell whose box contains it is a cavity.

    Args:
        mesh: A consistently wound mesh around the origin, with a diagonal of 1.

    Returns:
        The measurements.
    """
    labels = label_shells(mesh)
    shell_count = labels.max() + 1
    a, b, c = (mesh.vertices[column] for column in mesh.faces.T)
    cone_volumes = np.einsum("ij,ij->i", a, np.cross(b, c)) / 6
    volumes = np.bincount(labels[mesh.faces[:, 0]], cone_volumes, shell_count)
    gap_errors = np.bincount(labels, _compute_gap_errors(mesh), shell_count)
    volumes[np.abs(volumes) <= gap_errors] = 0  # such a shell has no inside
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(shell_count))
    lower = np.minimum.reduceat(mesh.vertices[order], starts)
    upper = np.maximum.reduceat(mesh.vertices[order], starts)

    is_inverted = volumes < 0
    overlaps = np.zeros(shell_count)
    ranked = np.argsort(-np.abs(volumes))[: np.count_nonzero(volumes)]
    for rank, label in enumerate(ranked[:_MAX_COMPARED_SHELL_COUNT]):
        others = ranked[rank + 1 :]
        is_inside = ((lower[others] > lower[label]) & (upper[others] < upper[label])).all(1)
        is_cavity = is_inside & (volumes[others] * volumes[label] < 0)
        is_inverted[others[is_cavity]] = is_inverted[label]
        sizes = np.minimum(upper[others], upper[label]) - np.maximum(lower[others], lower[label])
        overlaps[others] += sizes.clip(0).prod(1)
    volumes[is_inverted] *= -1
    max_overlap = np.minimum(overlaps, volumes.clip(0)).sum()
    return Shells(
        is_inverted[labels], float(volumes.sum()), float(max_overlap), float(gap_errors.sum())
    )


def _compute_gap_errors(mesh: Mesh) -> np.ndarray:
    """Bound the cone from the origin over each gap, as a sum over its vertices, ``(V,)``."""
    edges = EdgeTable.from_faces(mesh.faces)
    half_edges = edges.half_edges[edges.starts[edges.compute_imbalances() != 0]]
    sources, targets = get_rim_vertices(mesh.faces, half_edges)
    lengths = np.linalg.norm(mesh.vertices[sources] - mesh.vertices[targets], axis=1)
    gaps = label_components(len(mesh.vertices), sources, targets)[sources]
    # A perimeter P bounds an area of P**2 / (4 * pi), and the cone's height is at most 1 / 2.
    errors = lengths * np.bincount(gaps, lengths)[gaps] / (24 * np.pi)
    return np.bincount(sources, errors, len(mesh.vertices))
