"""Segments of a scene's foreground, and their greedy merging. All are in the scene frame."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pointmend.geometry.boxes import compute_hull_depth, compute_hull_planes, fit_box
from pointmend.geometry.neighbors import find_nearest
from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.scene.geometry.surfels import EDGES_PER_CUT_LENGTH, Surfels
from pointmend.inference.scene.geometry.visibility import RangeImage
from pointmend.inference.scene.thresholds import THRESHOLDS

MAX_QUERY_POINTS = 256  # that represent a segment in a geometric test
_MAX_OUTLINE_POINTS = 512
_MAX_MERGED_SEGMENTS = 1500  # the boundary matrix is quadratic in the segment count
_PROBE_COLUMN_COUNT = 64
_PROBE_DEPTHS = np.linspace(0.1, 0.9, 6)  # fractions of the gap below a segment


class Segment:
    """A subset of a scene's surfels, with its geometric properties. ``len`` counts its surfels.

    Args:
        surfels: All V surfels.
        heights: Height of each of them above its support, ``(V,)``.
        indices: The surfels of this segment, ``(K,)``.

    Attributes:
        points: Surfel centers, ``(K, 3)``.
        voxel_size: Side length of a surfel.
        lower: Minimum corner of the axis-aligned bounding box, ``(3,)``.
        upper: Maximum corner, ``(3,)``.
        diameter: Diagonal of that box plus one voxel.
        bottom: Minimum height above the support.
        top: Maximum height above the support.
    """

    def __init__(self, surfels: Surfels, heights: np.ndarray, indices: np.ndarray) -> None:
        self._surfels = surfels
        self._all_heights = heights
        self.indices = indices
        self.points = surfels.points[indices]
        self.voxel_size = surfels.voxel_size
        self.lower = self.points.min(0)
        self.upper = self.points.max(0)
        self.diameter = float(np.linalg.norm(self.upper - self.lower)) + self.voxel_size
        self.bottom = float(self.heights.min())
        self.top = float(self.heights.max())

    def __len__(self) -> int:
        return len(self.indices)

    def with_indices(self, indices: np.ndarray) -> "Segment":
        """Create another segment of the same scene.

        Args:
            indices: Indices into all surfels, ``(M,)``.

        Returns:
            A segment of M surfels.
        """
        return Segment(self._surfels, self._all_heights, indices)

    def select_subset(self, selection: np.ndarray) -> "Segment":
        """Select a part of this segment.

        Args:
            selection: A mask, ``(K,)``, or indices into ``points``.

        Returns:
            The segment of the selected surfels.
        """
        return self.with_indices(self.indices[selection])

    def merge_with(self, other: "Segment") -> "Segment":
        """Form the union of two segments.

        Args:
            other: A segment that shares no surfel with this one.

        Returns:
            A new segment.
        """
        return self.with_indices(np.concatenate([self.indices, other.indices]))

    def extract_surfels(self) -> Surfels:
        """Return this segment's surfels and the edges among them."""
        return self._surfels.select_subset(self.indices)

    @property
    def normals(self) -> np.ndarray:
        """Unit normals, ``(K, 3)``."""
        return self._surfels.normals[self.indices]

    @property
    def heights(self) -> np.ndarray:
        """Heights above the support, ``(K,)``."""
        return self._all_heights[self.indices]

    @property
    def roughness(self) -> float:
        """The median of ``Surfels.roughness``."""
        return float(np.median(self._surfels.roughness[self.indices]))

    @cached_property
    def box_size(self) -> np.ndarray:
        """Length, width and height of the upright bounding box of least area, ``(3,)``."""
        return fit_box(self.points).size

    @cached_property
    def footprint(self) -> np.ndarray:
        """Edge equations of the convex hull in xy, ``(F, 3)``."""
        return compute_hull_planes(
            subsample_evenly(self.points, _MAX_OUTLINE_POINTS)[:, :2], self.voxel_size / 4
        )

    def compute_footprint_depths(self, other: "Segment") -> np.ndarray:
        """Compute how far a sample of this segment lies inside another's footprint.

        Args:
            other: The segment whose footprint is used.

        Returns:
            At most ``MAX_QUERY_POINTS`` distances in xy, negative outside.
        """
        return compute_hull_depth(
            subsample_evenly(self.points, MAX_QUERY_POINTS)[:, :2], other.footprint
        )

    def compute_overlap(self, other: "Segment", margin: float) -> float:
        """Compute the fraction of this segment that lies inside another's footprint.

        Args:
            other: The segment whose footprint is used.
            margin: Distance by which the footprint is expanded. A negative one shrinks it.

        Returns:
            A value in [0, 1].
        """
        return float(np.mean(self.compute_footprint_depths(other) > -margin))

    def compute_gap(self, other: "Segment") -> float:
        """Compute the distance from a sample of this segment to another.

        Args:
            other: The segment to search.

        Returns:
            The smallest distance between surfels, in scene radii.
        """
        distances, _ = find_nearest(subsample_evenly(self.points, MAX_QUERY_POINTS), other.points)
        return distances.min()

    def is_unsupported(self, range_image: RangeImage) -> bool:
        """Test whether the sensor observed free space below this segment.

        Args:
            range_image: The sensor's observation.

        Returns:
            True if the segment is raised and most of the space below it is free.
        """
        if self.bottom < THRESHOLDS.min_gap * self.voxel_size:
            return False
        # Probe vertical columns halfway between the surface and the centroid.
        inner_points = (
            subsample_evenly(self.points, _PROBE_COLUMN_COUNT) + self.points.mean(0)
        ) / 2
        probes = np.repeat(inner_points[None], len(_PROBE_DEPTHS), 0)
        probes[..., 2] = self.lower[2] - (_PROBE_DEPTHS * self.bottom)[:, None]
        clearance = range_image.compute_clearance(probes).max(0)
        is_free = clearance > THRESHOLDS.contact_margin * self.voxel_size
        return bool(np.mean(is_free) > THRESHOLDS.unsupported_min_fraction)


class SegmentBoundary(NamedTuple):
    """The graph edges between two segments.

    Attributes:
        edge_count: Their number, 0 if the segments do not touch.
        convexity: Their mean convexity, as in ``Surfels.compute_edge_features``.
        step: Their mean step.
    """

    edge_count: float
    convexity: float
    step: float

    def compute_width(self, segment: Segment) -> float:
        """Compute the boundary's length relative to the size of a segment.

        Args:
            segment: One of the two segments.

        Returns:
            The length divided by the square root of the area of ``segment``.
        """
        return self.edge_count / EDGES_PER_CUT_LENGTH / len(segment) ** 0.5


# Scores merging a segment (first) into a target (second). Only a positive score merges.
MergeScore = Callable[[Segment, Segment, SegmentBoundary], float]


def merge_segments(
    segments: list[Segment], surfels: Surfels, score_merge: MergeScore, search_radius: float
) -> list[Segment]:
    """Merge each segment, smallest first, into the target with the highest positive score.

    Args:
        segments: Disjoint segments of ``surfels``.
        surfels: All surfels.
        score_merge: Called with a segment, a target and their boundary.
        search_radius: Maximum gap between the bounding boxes of a segment and a target that it
            does not touch, in diameters of the larger one.

    Returns:
        The merged segments.
    """
    scores: dict[tuple[Segment, Segment], float] = {}

    def score_once(segment: Segment, target: Segment, boundary: SegmentBoundary) -> float:
        if (segment, target) not in scores:
            scores[segment, target] = score_merge(segment, target, boundary)
        return scores[segment, target]

    while 1 < len(segments) <= _MAX_MERGED_SEGMENTS:
        previous_count = len(segments)
        segments = _run_merge_pass(segments, surfels, score_once, search_radius)
        # A small segment may have been scored before a nearby target was complete.
        if not search_radius or len(segments) == previous_count:
            break
    return segments


def _run_merge_pass(
    segments: list[Segment], surfels: Surfels, score_merge: MergeScore, search_radius: float
) -> list[Segment]:
    """Score every segment once, and every target again after it has grown."""
    segment_count = len(segments)
    segments = sorted(segments, key=len)
    boundary_sums = _sum_boundary_features(segments, surfels)

    def score_pair(source: int, target: int) -> float:
        edge_count, convexity, step = boundary_sums[source, target].tolist()
        divisor = edge_count or 1
        boundary = SegmentBoundary(edge_count, convexity / divisor, step / divisor)
        return score_merge(segments[source], segments[target], boundary)

    lowers = np.array([segment.lower for segment in segments])
    uppers = np.array([segment.upper for segment in segments])
    diameters = np.array([segment.diameter for segment in segments])
    is_active = np.ones(segment_count, bool)
    pending = set(range(segment_count))
    while pending:
        source = min(pending, key=lambda index: len(segments[index]))
        pending.remove(source)
        gaps = np.maximum(lowers - uppers[source], lowers[source] - uppers).max(1)
        is_near = gaps < search_radius * np.maximum(diameters, diameters[source])
        is_touching = boundary_sums[source, :segment_count, 0] > 0
        candidates = np.flatnonzero(is_active & (is_near | is_touching)).tolist()
        scores = [index != source and score_pair(source, index) for index in candidates]
        if max(scores, default=0) > 0:
            target = candidates[np.argmax(scores)]
            merged = segments[target].merge_with(segments[source])
            segments[target] = merged
            lowers[target] = merged.lower
            uppers[target] = merged.upper
            diameters[target] = merged.diameter
            boundary_sums[target] += boundary_sums[source]
            boundary_sums[:, target] += boundary_sums[:, source]
            is_active[source] = False
            pending.add(target)
    return [segments[index] for index in np.flatnonzero(is_active)]


def _sum_boundary_features(segments: list[Segment], surfels: Surfels) -> np.ndarray:
    """Sum the count, convexity and step of the edges between segments, ``(L, L, 3)``."""
    labels = np.full(len(surfels.points), len(segments))  # an extra label for unassigned surfels
    for index, segment in enumerate(segments):
        labels[segment.indices] = index
    edge_weights = (None, *surfels.compute_edge_features())
    return np.stack([surfels.compute_adjacency(labels, weights) for weights in edge_weights], 2)
