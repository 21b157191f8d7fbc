"""Grouping foreground surfels into objects: oversegment, then merge what cannot stand alone.

Each kind of scene has its own entry point. That of depth frames is in ``depth_grouping``.
Everything is in the scene frame.
"""

from functools import partial

import numpy as np

from pointmend.geometry.boxes import fit_box
from pointmend.geometry.neighbors import find_nearest
from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.scene.geometry.normalized_cut import split_at_bottlenecks
from pointmend.inference.scene.geometry.surfels import Surfels
from pointmend.inference.scene.segments import (
    MAX_QUERY_POINTS,
    Segment,
    SegmentBoundary,
    merge_segments,
)
from pointmend.inference.scene.thresholds import THRESHOLDS

_TABLETOP_HYPOTHESIS_COUNT = 32


def find_connected_segments(surfels: Surfels, heights: np.ndarray) -> list[Segment]:
    """Find the connected components that are large enough to be part of an object.

    Args:
        surfels: The V foreground surfels.
        heights: Height of each above its support, ``(V,)``.

    Returns:
        One segment for each such component.
    """
    return [
        Segment(surfels, heights, indices)
        for indices in surfels.find_components()
        if len(indices) >= THRESHOLDS.component_min_surfels
    ]


def split_segments(segments: list[Segment], max_cut_width: float) -> list[Segment]:
    """Split segments at their bottlenecks.

    Args:
        segments: The segments to split.
        max_cut_width: As in ``split_at_bottlenecks``.

    Returns:
        The parts of all segments.
    """
    return [
        segment.select_subset(indices)
        for segment in segments
        for indices in split_at_bottlenecks(segment.extract_surfels(), max_cut_width)
    ]


def score_fragment_merge(segment: Segment, target: Segment, boundary: SegmentBoundary) -> float:
    """Score the evidence that a segment lies above or below a target, or hangs on it.

    Args:
        segment: The possible fragment.
        target: The object that it may belong to.
        boundary: The edges between the two.

    Returns:
        A positive score if ``segment`` is a part of ``target``, and otherwise 0.
    """
    scale = max(segment.diameter, THRESHOLDS.minor_max_ratio * target.diameter)
    proximity = 1 + segment.compute_footprint_depths(target) / (THRESHOLDS.fragment_falloff * scale)
    score = float(proximity.clip(0, THRESHOLDS.fragment_max_proximity).mean())
    is_touching = boundary.edge_count > 0
    if is_touching:
        score += THRESHOLDS.fragment_contact_bonus
    return score if _is_fragment(segment, target, score, is_touching) else 0


def _is_fragment(segment: Segment, target: Segment, score: float, is_touching: bool) -> bool:
    """Test whether ``score`` suffices, which depends on how well ``segment`` stands alone."""
    max_standing_bottom = (
        THRESHOLDS.standing_max_bottom * segment.top
        + THRESHOLDS.contact_margin * segment.voxel_size
    )
    if segment.bottom > max_standing_bottom:
        is_narrow = segment.box_size[1] < THRESHOLDS.narrow_max_aspect * segment.diameter
        return score > THRESHOLDS.part_min_score or (is_touching and is_narrow)
    if len(segment) > len(target):
        return False
    if len(segment) < THRESHOLDS.small_part_max_surfels:  # a leg or a panel
        is_minor = len(segment) < THRESHOLDS.minor_max_ratio * len(target)
        return score > THRESHOLDS.part_min_score or (is_touching and is_minor)
    if score > THRESHOLDS.halves_min_score and _are_halves(segment, target, is_touching):
        return True
    return score > THRESHOLDS.fragment_min_score


def _are_halves(first: Segment, second: Segment, is_touching: bool) -> bool:
    """Test whether two segments tile one footprint, as a seat and a back with the rear legs do."""
    length, width, _ = fit_box(np.r_[first.points, second.points]).size
    area = np.prod(first.box_size[:2]) + np.prod(second.box_size[:2])
    has_panel = any(
        half.box_size[1]
        < min(
            THRESHOLDS.narrow_max_aspect * half.box_size[0], THRESHOLDS.panel_max_width * half.top
        )
        for half in (first, second)
    )
    is_square = length < THRESHOLDS.halves_max_aspect * width
    fills_footprint = area > THRESHOLDS.majority_fraction * length * width
    return fills_footprint and (has_panel or (is_square and is_touching))


def group_without_support(segments: list[Segment], surfels: Surfels) -> list[Segment]:
    """Group a scene without a support, where only a gap or a thin link separates two objects.

    Args:
        segments: The connected components.
        surfels: All foreground surfels.

    Returns:
        One segment for each object.
    """
    segments = split_segments(segments, THRESHOLDS.thin_link_max_width)
    return merge_segments(segments, surfels, _score_proximity_merge, THRESHOLDS.search_radius)


def _score_proximity_merge(segment: Segment, target: Segment, boundary: SegmentBoundary) -> float:
    """Score a segment that overlaps the target's footprint, or is small and near the target."""
    if segment.compute_overlap(target, segment.voxel_size) > THRESHOLDS.majority_fraction:
        return 1
    if len(segment) >= THRESHOLDS.minor_max_ratio * len(target):
        return 0
    return THRESHOLDS.fragment_max_gap - segment.compute_gap(target) / target.diameter


def group_lidar_scan(
    segments: list[Segment], surfels: Surfels, lidar_height: float
) -> list[Segment]:
    """Group an outdoor lidar scan, where glass and dark paint fragment the vehicles.

    Args:
        segments: The connected components.
        surfels: All foreground surfels.
        lidar_height: Height of the lidar above the road.

    Returns:
        One segment for each object.
    """
    score_merge = partial(_score_vehicle_merge, lidar_height=lidar_height)
    return merge_segments(segments, surfels, score_merge, THRESHOLDS.search_radius)


def _score_vehicle_merge(
    segment: Segment, target: Segment, boundary: SegmentBoundary, lidar_height: float
) -> float:
    """Score a fragment, or two nearby segments that together have the size of one vehicle."""
    fragment_score = score_fragment_merge(segment, target, boundary)
    part_length = max(segment.box_size[0], target.box_size[0])
    if (
        fragment_score
        or part_length > THRESHOLDS.vehicle_max_length * lidar_height
        or part_length <= THRESHOLDS.vehicle_min_part_length * lidar_height
        or max(segment.top, target.top) > THRESHOLDS.vehicle_max_height * lidar_height
    ):
        return fragment_score
    length, width, _ = fit_box(np.r_[segment.points, target.points]).size / lidar_height
    if length >= THRESHOLDS.vehicle_max_length or width >= THRESHOLDS.vehicle_max_width:
        return 0
    distances, _ = find_nearest(
        subsample_evenly(segment.points, MAX_QUERY_POINTS // 2),
        subsample_evenly(target.points, MAX_QUERY_POINTS),
    )
    return THRESHOLDS.vehicle_max_gap - distances.min() / lidar_height


def group_room(segments: list[Segment], surfels: Surfels) -> list[Segment]:
    """Group a scene that has a support and is neither a depth frame nor an outdoor lidar scan.

    Args:
        segments: The connected components.
        surfels: All foreground surfels.

    Returns:
        One segment for each object. Objects on a table are separate from it.
    """
    segments = split_segments(segments, THRESHOLDS.bottleneck_max_width)
    segments = merge_segments(segments, surfels, score_fragment_merge, THRESHOLDS.search_radius)
    return [part for segment in segments for part in _split_off_tabletop_objects(segment)]


def _split_off_tabletop_objects(segment: Segment) -> list[Segment]:
    """Split a table into itself and the objects that stand well inside its top."""
    heights = segment.heights
    voxel_size = segment.voxel_size
    is_horizontal = np.abs(segment.normals[:, 2]) > THRESHOLDS.parallel_min_cosine
    if not is_horizontal.any():
        return [segment]
    hypotheses = subsample_evenly(heights[is_horizontal], _TABLETOP_HYPOTHESIS_COUNT)
    votes = (np.abs(heights[is_horizontal, None] - hypotheses) < voxel_size).sum(0)
    tabletop_height = hypotheses[votes.argmax()]
    on_tabletop = is_horizontal & (np.abs(heights - tabletop_height) < voxel_size)
    if on_tabletop.mean() < THRESHOLDS.top_face_min_fraction:
        return [segment]
    tabletop = segment.select_subset(on_tabletop)
    above = np.flatnonzero(heights > tabletop_height + voxel_size)
    components = segment.extract_surfels().select_subset(above).find_components()
    candidates = [segment.select_subset(above[indices]) for indices in components]
    margin = -THRESHOLDS.rim_width * tabletop.diameter
    objects = [
        candidate
        for candidate in candidates
        if THRESHOLDS.object_min_surfels <= len(candidate) < len(tabletop)
        and candidate.box_size[1] > THRESHOLDS.thin_max_aspect * candidate.box_size[0]
        and candidate.compute_overlap(tabletop, margin) > THRESHOLDS.near_total_fraction
    ]
    object_indices = np.concatenate([segment.indices[:0], *(each.indices for each in objects)])
    return [segment.with_indices(np.setdiff1d(segment.indices, object_indices)), *objects]
