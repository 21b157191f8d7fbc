"""Surfels: a voxel-downsampled cloud with normals and a mutual nearest-neighbor graph."""

from typing import NamedTuple

import numpy as np

from pointmend.geometry.neighbors import find_k_nearest, label_connected_components
from pointmend.geometry.normals import fit_local_planes, normalize_vectors
from pointmend.geometry.resampling import subsample_evenly

EDGES_PER_CUT_LENGTH = 9  # graph edges that a cut crosses for each voxel of its length
_NEIGHBOR_COUNT = 12
_SPACING_SAMPLE_COUNT = 8192
_SPACING_QUERY_COUNT = 512
_SPACING_NEIGHBOR_COUNT = 16
_KEY_BITS = 21  # for each axis of a voxel key
_MAX_VOXEL_COORDINATE = 2**19


def estimate_point_spacing(points: np.ndarray) -> float:
    """Estimate the side length of the square of surface that a median point represents.

    Args:
        points: ``(N, 3)``.

    Returns:
        A length in the units of ``points``.
    """
    sample_count = min(len(points), _SPACING_SAMPLE_COUNT)
    rng = np.random.default_rng(0)
    sample = points[rng.choice(len(points), sample_count, replace=False, shuffle=False)]
    distances, _ = find_k_nearest(
        subsample_evenly(sample, _SPACING_QUERY_COUNT), sample, _SPACING_NEIGHBOR_COUNT + 1
    )
    radii = distances[:, -1]
    radius = float(np.median(radii[radii > 0])) if radii.any() else 1.0
    return radius * (np.pi / _SPACING_NEIGHBOR_COUNT * sample_count / len(points)) ** 0.5


def compute_voxel_keys(points: np.ndarray, voxel_size: float) -> np.ndarray:
    """Compute an integer that identifies the voxel of each point.

    Args:
        points: ``(N, 3)``.
        voxel_size: Side length of a voxel.

    Returns:
        ``(N,)`` int64.
    """
    limit = _MAX_VOXEL_COORDINATE
    x, y, z = (
        np.floor(values / voxel_size).clip(-limit, limit).astype(np.int64) for values in points.T
    )
    return (x << 2 * _KEY_BITS) + (y << _KEY_BITS) + z


def compute_voxel_centroids(points: np.ndarray, voxel_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Average the points in each occupied voxel.

    Args:
        points: ``(N, 3)``.
        voxel_size: Side length of a voxel.

    Returns:
        The centroids, ``(V, 3)`` float32, and the voxel index of each point, ``(N,)``.
    """
    keys = compute_voxel_keys(points, voxel_size)
    _, voxel_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = [np.bincount(voxel_indices, values) / counts for values in points.T]
    return np.stack(means, 1, dtype=np.float32), voxel_indices


def group_indices(labels: np.ndarray) -> list[np.ndarray]:
    """Group indices by their label.

    Args:
        labels: Integers, ``(N,)``. Negative labels are skipped.

    Returns:
        The ascending indices of each label that occurs, in ascending order of the labels.
    """
    indices = np.flatnonzero(labels >= 0)
    if not len(indices):
        return []
    indices = indices[labels[indices].argsort(kind="stable")]
    return np.split(indices, np.flatnonzero(np.diff(labels[indices])) + 1)


def renumber_labels(labels: np.ndarray) -> np.ndarray:
    """Map labels to consecutive integers from 0, preserving their order.

    Args:
        labels: Integers, ``(N,)``.

    Returns:
        ``(N,)``.
    """
    return np.unique(labels, return_inverse=True)[1]


class Surfels(NamedTuple):
    """Surface elements of equal size, and the graph that connects them.

    Attributes:
        points: Centers, ``(V, 3)``.
        normals: Unit normals, ``(V, 3)``. They face the viewpoint, if there is one.
        roughness: Standard deviation of each neighborhood along its normal, divided by the
            neighborhood's radius, ``(V,)``.
        sources: First surfel of each edge, ``(E,)``. Every edge is stored in both directions.
        targets: Second surfel of each edge, ``(E,)``.
        voxel_size: Side length of a surfel.
    """

    points: np.ndarray
    normals: np.ndarray
    roughness: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    voxel_size: float

    @classmethod
    def from_centroids(
        cls,
        points: np.ndarray,
        voxel_size: float,
        max_edge_lengths: np.ndarray,
        viewpoint: np.ndarray | None,
    ) -> "Surfels":
        """Estimate normals, and connect mutual nearest neighbors.

        Args:
            points: Voxel centroids, ``(V, 3)``.
            voxel_size: Side length of a voxel.
            max_edge_lengths: Maximum length of an edge at each point, ``(V,)``.
            viewpoint: Sensor position that orients the normals, ``(3,)``, if known.

        Returns:
            One surfel for each point.
        """
        distances, neighbor_indices = find_k_nearest(points, points, _NEIGHBOR_COUNT + 1)
        _, normals, _, deviations = fit_local_planes(points, neighbor_indices)
        if viewpoint is not None:
            normals[np.einsum("ij,ij->i", normals, viewpoint - points) < 0] *= -1
        radii = distances[:, -1]
        roughness = deviations / radii.clip(1e-20)
        limits = np.minimum(radii * 1.0001, max_edge_lengths)  # the factor absorbs rounding
        is_edge = distances <= np.minimum(limits[:, None], limits[neighbor_indices])
        is_edge &= neighbor_indices > np.arange(len(points))[:, None]
        first = is_edge.nonzero()[0]
        second = neighbor_indices[is_edge]
        return cls(
            points, normals, roughness, np.r_[first, second], np.r_[second, first], voxel_size
        )

    def select_subset(self, indices: np.ndarray) -> "Surfels":
        """Select some surfels and the edges among them.

        Args:
            indices: ``(K,)``.

        Returns:
            K surfels, in the order of ``indices``.
        """
        new_indices = np.full(len(self.points), -1)
        new_indices[indices] = np.arange(len(indices))
        sources = new_indices[self.sources]
        targets = new_indices[self.targets]
        keep_edge = (sources >= 0) & (targets >= 0)
        return Surfels(
            self.points[indices],
            self.normals[indices],
            self.roughness[indices],
            sources[keep_edge],
            targets[keep_edge],
            self.voxel_size,
        )

    def label_components(self) -> np.ndarray:
        """Label the connected components of the graph.

        Returns:
            The lowest surfel index of each surfel's component, ``(V,)``.
        """
        return label_connected_components(len(self.points), self.sources, self.targets)

    def find_components(self) -> list[np.ndarray]:
        """Find the connected components of the graph.

        Returns:
            The surfel indices of each component.
        """
        return group_indices(self.label_components())

    def compute_adjacency(
        self, labels: np.ndarray, edge_weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Sum the edges between each pair of labels.

        Args:
            labels: A label in [0, L) for each surfel, ``(V,)``.
            edge_weights: ``(E,)``. None counts the edges.

        Returns:
            ``(L, L)``.
        """
        label_count = labels.max(initial=-1) + 1
        pairs = labels[self.sources] * label_count + labels[self.targets]
        return np.bincount(pairs, edge_weights, label_count**2).reshape(label_count, label_count)

    def compute_edge_features(self) -> tuple[np.ndarray, np.ndarray]:
        """Compute how the surface changes along each edge.

        Returns:
            The convexity, ``(E,)``: the rotation of the normal in radians, negative in a concave
            crease. And the step, ``(E,)``: the sine of the angle between the edge and the surface.
        """
        directions = normalize_vectors(
            self.points.take(self.targets, 0) - self.points.take(self.sources, 0)
        )
        at_source = np.einsum("ij,ij->i", self.normals.take(self.sources, 0), directions)
        at_target = np.einsum("ij,ij->i", self.normals.take(self.targets, 0), directions)
        return at_target - at_source, np.abs(at_source + at_target) / 2
