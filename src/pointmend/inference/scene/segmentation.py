"""Segmenting a scene's foreground into the objects that a network can complete."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pointmend.geometry.neighbors import find_nearest
from pointmend.geometry.normals import normalize_vectors
from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.scene.context import SceneContext
from pointmend.inference.scene.depth_grouping import group_depth_frame
from pointmend.inference.scene.geometry.ground import GroundSurface
from pointmend.inference.scene.geometry.surfels import (
    Surfels,
    compute_voxel_centroids,
    estimate_point_spacing,
    group_indices,
)
from pointmend.inference.scene.grouping import (
    find_connected_segments,
    group_lidar_scan,
    group_room,
    group_without_support,
)
from pointmend.inference.scene.rejection import SkipReason, find_skip_reason
from pointmend.inference.scene.segments import MAX_QUERY_POINTS, Segment
from pointmend.inference.scene.thresholds import THRESHOLDS
from pointmend.structures import Box


@dataclass
class SceneObject:
    """One object of a scene.

    Attributes:
        indices: Ascending indices of its points in the cloud.
        support: The surface below it, if the scene has one.
        base_height: Height above ``support`` at which it rests, in the scene frame: 0, or the top
            of another object. None if it is suspended.
        name: Its label, or the name of its box.
        box: The box that selected it, in the cloud's frame.
    """

    indices: np.ndarray
    support: GroundSurface | None
    base_height: float | None
    name: str = ""
    box: Box | None = None

    @property
    def tight_box(self) -> Box | None:
        """``box`` if it fits the complete object, and otherwise None."""
        return self.box if self.box is not None and self.box.tight else None


@dataclass
class Segmentation:
    """The objects of a scene.

    Attributes:
        survey: The scene's frame, sensor and structural planes. ``survey.up`` is the up direction
            in the cloud's frame, ``(3,)``.
        objects: In descending order of point count, or in the order of the given labels or boxes.
        left: The number of segments that are left unchanged, for each reason.
    """

    survey: SceneContext
    objects: list[SceneObject] = field(default_factory=list)
    left: Counter[str] = field(default_factory=Counter)

    @property
    def labels(self) -> np.ndarray:
        """The one-based index of each point's object, or 0 outside objects: ``(N,)`` int32."""
        labels = np.zeros(len(self.survey.cloud), np.int32)
        for label, scene_object in enumerate(self.objects, 1):
            labels[scene_object.indices] = label
        return labels


class VoxelizedPoints:
    """Some points of a scene as surfels, with the map from surfels back to points.

    Voxels close to the support get no surfel, since noise, a rug or a curb would connect all
    objects. They later take the segment of their nearest surfel.

    Args:
        context: The scene.
        indices: The points to voxelize, ``(M,)``.

    Attributes:
        surfels: V surfels.
        heights: Height of each surfel above its support, or else above the lowest voxel, ``(V,)``.
    """

    def __init__(self, context: SceneContext, indices: np.ndarray) -> None:
        points = context.points.take(indices, 0)
        max_size = _get_max_feature_size(context, points)
        voxel_size = _select_voxel_size(context, points, max_size)
        centroids, self._voxel_indices = compute_voxel_centroids(points, voxel_size)
        max_edge_lengths = _compute_max_edge_lengths(context, centroids, voxel_size)
        surfels = Surfels.from_centroids(centroids, voxel_size, max_edge_lengths, context.viewpoint)

        heights, tolerances = context.compute_heights(centroids)
        curb_height = min(THRESHOLDS.curb_height, THRESHOLDS.min_gap * voxel_size, max_size)
        is_reliable = heights > np.maximum(
            THRESHOLDS.plane_inlier_distance * tolerances, curb_height
        )
        if context.camera_image is not None:  # flying pixels between an edge and its background
            to_camera = normalize_vectors(context.camera_image.origin - centroids)
            cosines = np.einsum("ij,ij->i", to_camera, surfels.normals)
            is_reliable &= cosines > THRESHOLDS.flying_pixel_max_cosine

        self._point_indices = indices
        self._centroids = centroids
        self._surfel_voxels = np.flatnonzero(is_reliable)
        self.surfels = surfels.select_subset(self._surfel_voxels)
        heights = np.where(np.isinf(heights), centroids[:, 2] - centroids[:, 2].min(), heights)
        self.heights = heights[is_reliable]

    def compute_masked_fractions(self, mask: np.ndarray) -> np.ndarray:
        """Compute the fraction of each surfel's points that a mask selects.

        Args:
            mask: ``(M,)``.

        Returns:
            ``(V,)``.
        """
        fractions = np.bincount(self._voxel_indices, mask) / np.bincount(self._voxel_indices)
        return fractions[self._surfel_voxels]

    def assign_points(self, segments: Sequence[Segment]) -> list[np.ndarray]:
        """Assign the points to segments, including those in nearby voxels without a segment.

        Args:
            segments: Disjoint segments of ``surfels``.

        Returns:
            The indices of each segment's points in the cloud.
        """
        if not segments:
            return []
        labels = np.full(len(self._centroids), -1)
        for label, segment in enumerate(segments):
            labels[self._surfel_voxels[segment.indices]] = label
        assigned = np.flatnonzero(labels >= 0)
        unassigned = np.flatnonzero(labels < 0)
        _, neighbors = find_nearest(self._centroids[unassigned], self._centroids[assigned])
        neighbors = assigned[neighbors]
        offsets = self._centroids[unassigned] - self._centroids[neighbors]
        dx, dy, dz = (offsets / self.surfels.voxel_size).T
        is_near = np.hypot(dx, dy) < THRESHOLDS.assignment_max_horizontal_distance
        is_near &= np.abs(dz) < THRESHOLDS.assignment_max_vertical_distance
        labels[unassigned[is_near]] = labels[neighbors[is_near]]
        groups = group_indices(labels[self._voxel_indices])
        return [self._point_indices[indices] for indices in groups]


def _get_max_feature_size(context: SceneContext, points: np.ndarray) -> float:
    """Return a length that resolves the objects, however small they are relative to the scene."""
    if context.main_support is None:
        return np.inf
    heights, _ = context.compute_heights(subsample_evenly(points, MAX_QUERY_POINTS))
    object_height = float(np.quantile(heights, THRESHOLDS.core_quantiles[1]))
    return THRESHOLDS.voxel_max_height_fraction * object_height


def _select_voxel_size(context: SceneContext, points: np.ndarray, max_size: float) -> float:
    """Select a voxel size that limits the surfel count and exceeds the sensor's noise."""
    min_points_per_voxel = THRESHOLDS.voxel_min_points
    if context.is_depth_frame:
        # A camera's noise spans several pixels, but a small image cannot afford large voxels.
        min_points_per_voxel = np.clip(
            len(context.points) / THRESHOLDS.frame_target_voxel_count,
            *THRESHOLDS.frame_voxel_points_range,
        )
    elif context.viewpoint is not None:
        # A scanner may spend half of its points on its own mount, which would set the spacing.
        is_distant = np.linalg.norm(points - context.viewpoint, axis=1) > THRESHOLDS.mount_radius
        points = points[is_distant] if is_distant.any() else points
    spacing = estimate_point_spacing(points)
    voxel_size = min(spacing * (len(points) / THRESHOLDS.target_surfel_count) ** 0.5, max_size)
    voxel_size = max(voxel_size, spacing * float(min_points_per_voxel) ** 0.5)
    _, tolerances = context.compute_heights(subsample_evenly(points, MAX_QUERY_POINTS))
    noise = min(float(np.median(tolerances)), THRESHOLDS.voxel_max_noise_factor * voxel_size)
    return max(voxel_size, THRESHOLDS.lidar_min_voxel_size * context.lidar_height, noise)


def _compute_max_edge_lengths(
    context: SceneContext, centroids: np.ndarray, voxel_size: float
) -> np.ndarray:
    """Return the longest graph edge at each voxel, ``(V,)``. It grows with range from a sensor."""
    if context.range_image is None:
        return np.full(len(centroids), THRESHOLDS.min_gap * voxel_size)
    ranges = np.linalg.norm(centroids - context.range_image.origin, axis=1)
    length = THRESHOLDS.sensor_max_edge_length * voxel_size
    return np.maximum(length, ranges * (length / np.median(ranges)))


def estimate_base_height(
    segment: Segment, segments: Sequence[Segment], context: SceneContext, support: GroundSurface
) -> float | None:
    """Estimate the height at which an object rests.

    Args:
        segment: The object.
        segments: All segments that it may rest on.
        context: The scene.
        support: The surface below the object.

    Returns:
        0 on the support, the top of the segment that carries it, or None if it is suspended.
    """
    noise = float(support.get_tolerances(segment.points[:1])[0])
    margin = max(THRESHOLDS.curb_height, THRESHOLDS.contact_margin * segment.voxel_size)
    if segment.bottom < THRESHOLDS.plane_inlier_distance * noise + margin:
        return 0
    for other in segments:
        if _rests_on(segment, other):
            return min(other.top, segment.bottom)
    if context.camera_image is not None:  # its base may be occluded
        is_suspended = segment.bottom > THRESHOLDS.suspended_min_height * segment.diameter and (
            segment.bottom > THRESHOLDS.occluded_base_max_height * segment.diameter
            or segment.is_unsupported(context.camera_image)
        )
        if is_suspended:
            return None
        tops = [other.top for other in segments if _covers_footprint(other, segment)]
        return min(max(tops, default=0), segment.bottom)
    may_lack_legs = (
        not context.lidar_height
        and segment.bottom < THRESHOLDS.missing_legs_max_height * segment.box_size[1]
    )
    return (
        0
        if may_lack_legs or segment.bottom < THRESHOLDS.missing_base_max_height * segment.top
        else None
    )


def _rests_on(segment: Segment, other: Segment) -> bool:
    """Test whether ``other`` ends just below ``segment`` and overlaps its footprint."""
    voxel_size = segment.voxel_size
    return (
        (other.lower < segment.upper + voxel_size).all()
        and (segment.lower < other.upper + THRESHOLDS.min_gap * voxel_size).all()
        and other.bottom < segment.bottom - voxel_size
        and other.top < segment.bottom + THRESHOLDS.min_gap * voxel_size
        and segment.compute_overlap(other, voxel_size) > 0
    )


def _covers_footprint(other: Segment, segment: Segment) -> bool:
    """Test whether ``other`` lies between most of ``segment`` and the support."""
    voxel_size = segment.voxel_size
    return bool(
        (other.lower < segment.upper).all()
        and (segment.lower < other.upper)[:2].all()
        and other.bottom < segment.bottom - voxel_size
        # It may include a strip of the segment on top of it.
        and np.mean(other.heights > segment.bottom + voxel_size) < THRESHOLDS.negligible_fraction
        and segment.compute_overlap(other, voxel_size) > THRESHOLDS.majority_fraction
    )


def segment_foreground(context: SceneContext, indices: np.ndarray | None = None) -> Segmentation:
    """Find the objects of a scene from its geometry alone.

    Args:
        context: The scene.
        indices: The foreground points to search, ``(M,)``. None searches all of them.

    Returns:
        The objects, in descending order of point count.
    """
    if indices is None:
        indices = context.foreground_indices
    segmentation = Segmentation(context)
    if len(indices) < THRESHOLDS.object_min_points:
        segmentation.left[SkipReason.TOO_FEW_POINTS] += bool(len(indices))
        return segmentation
    voxelized = VoxelizedPoints(context, indices)
    segments, bin_walls = _group_surfels(context, voxelized)
    if bin_walls:
        segmentation.left[SkipReason.WALL_LIKE] += len(bin_walls)
    point_groups = voxelized.assign_points(segments + bin_walls)[: len(segments)]
    for segment, point_indices in zip(segments, point_groups, strict=True):
        support = context.find_support(segment.points)
        skip_reason = find_skip_reason(segment, len(point_indices), context, support)
        base_height = None
        if skip_reason is None and support is not None:
            base_height = estimate_base_height(segment, segments, context, support)
            if base_height is None:
                skip_reason = SkipReason.OFF_SUPPORT
        if skip_reason is None:
            segmentation.objects.append(SceneObject(point_indices, support, base_height))
        else:
            segmentation.left[skip_reason] += 1
    segmentation.objects.sort(key=lambda scene_object: -len(scene_object.indices))
    return segmentation


def _group_surfels(
    context: SceneContext, voxelized: VoxelizedPoints
) -> tuple[list[Segment], list[Segment]]:
    """Group the surfels by the method that suits the sensor, into objects and walls of bins."""
    surfels = voxelized.surfels
    segments = find_connected_segments(surfels, voxelized.heights)
    if context.main_support is None and not context.fills_image:
        return group_without_support(segments, surfels), []
    if context.camera_image is not None:
        return group_depth_frame(segments, surfels, context.camera_image)
    if context.lidar_height:
        return group_lidar_scan(segments, surfels, context.lidar_height), []
    return group_room(segments, surfels), []
