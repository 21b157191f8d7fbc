"""Grouping the surfels of a depth frame, which is dense enough to separate touching objects.

Connected components are split into convex parts. The parts are then merged in stages: across
smooth boundaries, across occlusions, around cavities, by attachment, under tabletops and seats,
and across transparent material. Everything is in the scene frame.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.scene.bins import find_bin_walls
from pointmend.inference.scene.geometry.convexity import (
    compute_exposed_fraction,
    split_into_convex_parts,
)
from pointmend.inference.scene.geometry.surfels import Surfels
from pointmend.inference.scene.geometry.visibility import RangeImage
from pointmend.inference.scene.grouping import score_fragment_merge
from pointmend.inference.scene.segments import (
    MAX_QUERY_POINTS,
    Segment,
    SegmentBoundary,
    merge_segments,
)
from pointmend.inference.scene.thresholds import THRESHOLDS

_PLANE_HYPOTHESIS_COUNT = 12
_AXIS_FIT_ITERATIONS = 3

_SegmentPredicate = Callable[[Segment], bool]


def group_depth_frame(
    segments: list[Segment], surfels: Surfels, range_image: RangeImage
) -> tuple[list[Segment], list[Segment]]:
    """Group the foreground of a depth frame into objects.

    Args:
        segments: The connected components.
        surfels: All foreground surfels.
        range_image: The camera's observation.

    Returns:
        One segment for each object, and the segments that form the walls of bins.
    """
    parts = [part for segment in segments for part in _split_convex(segment, range_image)]
    parts = merge_segments(parts, surfels, _score_smooth_merge, search_radius=0)
    score_occluded = partial(_score_occluded_merge, range_image=range_image)
    parts = merge_segments(parts, surfels, score_occluded, THRESHOLDS.search_radius)
    bin_walls = find_bin_walls(parts)
    parts = merge_container_walls([part for part in parts if part not in bin_walls])
    is_dependent = cache(partial(_is_dependent, range_image=range_image))
    score_attachment = partial(_score_attachment_merge, is_dependent=is_dependent)
    bodies = merge_segments(parts, surfels, score_attachment, search_radius=0)
    has_open_base = cache(partial(_has_open_base, range_image=range_image))
    score_leg = partial(_score_leg_merge, has_open_base=has_open_base)
    bodies = merge_segments(bodies, surfels, score_leg, THRESHOLDS.search_radius)
    score_band = partial(_score_band_merge, range_image=range_image)
    return merge_segments(bodies, surfels, score_band, THRESHOLDS.wide_search_radius), bin_walls


def _split_convex(segment: Segment, range_image: RangeImage) -> list[Segment]:
    """Split a segment into convex parts, unless it is too small to show a shape."""
    if len(segment) <= THRESHOLDS.object_min_surfels:
        return [segment]
    parts = split_into_convex_parts(segment.extract_surfels(), range_image)
    return [segment.select_subset(indices) for indices in parts]


def _score_smooth_merge(segment: Segment, target: Segment, boundary: SegmentBoundary) -> float:
    """Score a sliver along an edge, or a wide boundary without a distinct crease."""
    if len(segment) < THRESHOLDS.sliver_max_surfels:
        return boundary.edge_count * np.exp(THRESHOLDS.sliver_convexity_gain * boundary.convexity)
    width = boundary.compute_width(segment)
    if len(segment) > len(target) or width < THRESHOLDS.narrow_contact_max_width:
        return 0
    is_flush = (
        width > THRESHOLDS.broad_contact_min_width
        and abs(segment.top - target.top) < THRESHOLDS.contact_margin * segment.voxel_size
        and boundary.convexity > THRESHOLDS.flush_min_convexity
    )
    # Sensors blur creases, so the larger both segments are, the fainter a crease may separate them.
    min_convexity = np.interp(
        len(segment), THRESHOLDS.crease_surfel_range, THRESHOLDS.crease_convexity_range
    )
    is_smooth = boundary.convexity > min_convexity and boundary.step < THRESHOLDS.smooth_max_step
    is_low = max(segment.top, target.top) < THRESHOLDS.low_part_max_height * segment.voxel_size
    return boundary.edge_count if is_flush or is_smooth or is_low else 0


def _score_occluded_merge(
    segment: Segment, target: Segment, boundary: SegmentBoundary, range_image: RangeImage
) -> float:
    """Score two parts of a face that an occluder or a hole separates."""
    if min(len(segment), len(target)) < THRESHOLDS.sliver_max_surfels:
        return 0
    diameter = max(segment.diameter, target.diameter)
    tolerance = segment.voxel_size + THRESHOLDS.face_flatness * diameter
    exposed = compute_exposed_fraction(range_image, segment.points, target.points, tolerance)
    if exposed > THRESHOLDS.negligible_fraction:
        return 0
    return _are_coplanar(segment, target)


def _score_band_merge(
    segment: Segment, target: Segment, boundary: SegmentBoundary, range_image: RangeImage
) -> float:
    """Score two opaque bands of a clear object, such as the cap and the label of a bottle."""
    lower, upper = sorted((segment, target), key=lambda each: each.bottom)
    gap = upper.lower[2] - lower.upper[2]
    if gap < THRESHOLDS.min_gap * segment.voxel_size:
        return 0
    narrow, wide = sorted((segment, target), key=lambda each: each.box_size[0])
    margin = THRESHOLDS.off_support_margin * wide.box_size[0]
    if narrow.compute_overlap(wide, margin) < THRESHOLDS.majority_fraction:
        return 0
    probes = subsample_evenly(narrow.points, MAX_QUERY_POINTS).copy()
    probes[:, 2] = np.linspace(lower.upper[2], upper.lower[2], len(probes))
    return np.mean(~range_image.is_measured(probes)) - THRESHOLDS.majority_fraction


def _are_coplanar(first: Segment, second: Segment) -> bool:
    """Test whether a tangent plane of ``first`` contains much of both segments."""
    hypotheses = subsample_evenly(np.arange(len(first)), _PLANE_HYPOTHESIS_COUNT)
    normals = first.normals[hypotheses]
    offsets = np.einsum("ij,ij->i", normals, first.points[hypotheses])
    inlier_fractions = []
    for segment in (first, second):
        is_near = np.abs(segment.points @ normals.T - offsets) < segment.voxel_size
        is_aligned = segment.normals @ normals.T > THRESHOLDS.parallel_min_cosine
        inlier_fractions.append(np.mean(is_near & is_aligned, 0))
    return bool(np.minimum(*inlier_fractions).max() > THRESHOLDS.coplanar_min_fraction)


def merge_container_walls(segments: list[Segment]) -> list[Segment]:
    """Merge the inner wall of each mug or bowl with its outer wall and its bottom.

    Args:
        segments: Segments whose normals face the camera.

    Returns:
        The merged segments.
    """
    segments = sorted(segments, key=len, reverse=True)
    for inner_wall in [each for each in segments if len(each) >= THRESHOLDS.sliver_max_surfels]:
        cavity = _fit_cavity(inner_wall) if inner_wall in segments else None
        if cavity is None:
            continue
        container = inner_wall
        remaining = []
        for segment in segments:
            if segment is not inner_wall and _is_container_part(segment, inner_wall, *cavity):
                container = container.merge_with(segment)
            else:
                remaining.append(segment)
        segments = [container if segment is inner_wall else segment for segment in remaining]
    return segments


def _measure_from_axis(segment: Segment, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each surfel's distance from a vertical ``axis``, ``(2,)``, and its cosine to it."""
    to_axis = axis - segment.points[:, :2]
    radii = np.linalg.norm(to_axis, axis=1).clip(1e-9)
    return radii, np.einsum("ij,ij->i", to_axis, segment.normals[:, :2]) / radii


def _fit_cavity(segment: Segment) -> tuple[np.ndarray, float] | None:
    """Fit the vertical axis, ``(2,)``, and the radius of an inner wall, if ``segment`` is one."""
    # The normals meet at the axis, so its offset along each horizontal tangent is the surfel's.
    tangents = segment.normals[:, 1::-1] * (1, -1)
    offsets = np.einsum("ij,ij->i", tangents, segment.points[:, :2])
    is_inlier = np.ones(len(segment), bool)
    for _ in range(_AXIS_FIT_ITERATIONS):  # trimming discards parts of the rim or the handle
        axis, _, _, singular_values = np.linalg.lstsq(tangents[is_inlier], offsets[is_inlier])
        residuals = np.abs(tangents @ axis - offsets)
        is_inlier = residuals <= np.quantile(residuals, THRESHOLDS.majority_fraction)
    radii, cosines = _measure_from_axis(segment, axis)
    radius = float(np.quantile(radii[is_inlier], THRESHOLDS.extent_quantiles[1]))
    is_curved = singular_values[1] > THRESHOLDS.cavity_min_curvature * singular_values[0]
    if (
        is_curved
        and radius < segment.diameter
        and cosines.mean() > THRESHOLDS.perpendicular_max_cosine
    ):
        return axis, radius
    return None


def _is_container_part(
    segment: Segment, inner_wall: Segment, axis: np.ndarray, radius: float
) -> bool:
    """Test whether ``segment`` is the outer wall or the bottom of a cavity."""
    radii, cosines = _measure_from_axis(segment, axis)
    max_radius = THRESHOLDS.container_max_radius * radius + inner_wall.voxel_size
    if np.mean(radii < max_radius) < THRESHOLDS.majority_fraction:
        return False
    margin = (
        THRESHOLDS.contact_margin * inner_wall.voxel_size
        + THRESHOLDS.container_radius_margin * radius
    )
    is_outer_wall = (
        np.median(radii) > THRESHOLDS.container_wall_min_radius * radius
        and abs(segment.top - inner_wall.top) < margin
    )
    is_interior = (
        inner_wall.bottom - radius < segment.bottom
        and segment.top < inner_wall.top + margin
        and cosines.mean() > THRESHOLDS.container_interior_min_cosine
        and np.quantile(radii, THRESHOLDS.core_quantiles[1]) < radius + margin
    )
    return bool(is_outer_wall or is_interior)


def _is_dependent(segment: Segment, range_image: RangeImage) -> bool:
    """Test whether a segment cannot stand by itself, as a leg, a seat or a handle cannot."""
    length, _, height = segment.box_size
    return (
        length < THRESHOLDS.thin_max_aspect * height
        or len(segment) < THRESHOLDS.object_min_surfels
        or segment.is_unsupported(range_image)
    )


def _score_attachment_merge(
    segment: Segment, target: Segment, boundary: SegmentBoundary, is_dependent: _SegmentPredicate
) -> float:
    """Score a small or dependent segment that touches the target."""
    if not boundary.edge_count:
        return 0
    width = boundary.compute_width(segment)
    max_relative_size = THRESHOLDS.minor_max_ratio * len(target)
    is_small = len(segment) < max(THRESHOLDS.small_part_max_surfels, max_relative_size)
    is_raised = segment.bottom > THRESHOLDS.min_gap * segment.voxel_size
    if is_small and (is_raised or width > THRESHOLDS.broad_contact_min_width):
        is_tiny = len(segment) < min(THRESHOLDS.small_part_max_surfels, max_relative_size)
        is_behind = width < THRESHOLDS.narrow_contact_max_width and not is_dependent(segment)
        if is_tiny or not (_is_stacked_on(segment, target) or is_behind):
            return boundary.edge_count
    if is_dependent(segment) and (
        is_dependent(target) or len(segment) < THRESHOLDS.minor_max_ratio * len(target)
    ):
        return boundary.edge_count
    return 0


def _is_stacked_on(segment: Segment, target: Segment) -> bool:
    """Test whether ``target`` has an upward face at the height of the bottom of ``segment``."""
    faces_up = target.normals[:, 2] > THRESHOLDS.parallel_min_cosine
    is_level = np.abs(target.heights - segment.bottom) < THRESHOLDS.min_gap * segment.voxel_size
    return (faces_up & is_level).mean() > THRESHOLDS.top_face_min_fraction


def _has_open_base(segment: Segment, range_image: RangeImage) -> bool:
    """Test whether there is free space below the upper part of a segment, as under a table."""
    upper_part = segment.select_subset(
        segment.heights >= THRESHOLDS.upper_part_min_height * segment.top
    )
    return upper_part.is_unsupported(range_image)


def _score_leg_merge(
    segment: Segment, target: Segment, boundary: SegmentBoundary, has_open_base: _SegmentPredicate
) -> float:
    """Score a leg, a rail or a shelf whose joint with the target is occluded by its top or seat."""
    if len(segment) > len(target) or not has_open_base(target):
        return 0
    is_solid_object = (
        segment.box_size.min() > THRESHOLDS.thin_max_aspect * segment.diameter
        and len(segment) > THRESHOLDS.negligible_max_ratio * len(target)
        and not has_open_base(segment)
    )
    return 0 if is_solid_object else score_fragment_merge(segment, target, boundary)
