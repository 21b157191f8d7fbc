"""Rejecting segments that are not objects that a network can complete."""

from typing import Final

import numpy as np

from pointmend.geometry.boxes import compute_hull_depth
from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.scene.context import SceneContext
from pointmend.inference.scene.geometry.ground import GroundSurface
from pointmend.inference.scene.segments import MAX_QUERY_POINTS, Segment
from pointmend.inference.scene.thresholds import THRESHOLDS


class SkipReason:
    """The keys of ``Segmentation.left``. They are plain strings, which users print."""

    TOO_FEW_POINTS: Final = "too few points"
    FLAT: Final = "flat"
    WALL_LIKE: Final = "wall-like"
    FOLIAGE: Final = "foliage"
    TOO_LARGE: Final = "too large"
    OFF_SUPPORT: Final = "off the support"
    CROPPED: Final = "cut off by the frame"
    ON_STRUCTURE: Final = "on a support or wall"
    SENSOR_MOUNT: Final = "around the sensor"


def find_skip_reason(
    segment: Segment, point_count: int, context: SceneContext, support: GroundSurface | None
) -> str | None:
    """Find a reason to leave a segment unchanged.

    Args:
        segment: The candidate object.
        point_count: The number of its points in the cloud.
        context: The scene.
        support: The surface below the segment, if the scene has one.

    Returns:
        The first ``SkipReason`` that applies, or None for an object to complete.
    """
    min_surfels = (
        THRESHOLDS.object_min_surfels
        if context.is_depth_frame
        else THRESHOLDS.sparse_object_min_surfels
    )
    if point_count < THRESHOLDS.object_min_points or len(segment) < min_surfels:
        return SkipReason.TOO_FEW_POINTS
    if _is_cropped(segment, context):
        return SkipReason.CROPPED
    if _is_sensor_mount(segment, context):
        return SkipReason.SENSOR_MOUNT
    if support is not None:
        if _is_flat(segment, context, support):
            return SkipReason.FLAT
        # A camera sees the support up to the object's front, so its width is margin enough.
        extent = segment.box_size[1 if context.is_depth_frame else 0]
        margin = THRESHOLDS.off_support_margin * extent
        if not (context.lidar_height or support.is_within_outline(segment.points, margin).any()):
            return SkipReason.OFF_SUPPORT
        if context.is_depth_frame and _continues_below_support(segment, point_count, context):
            return SkipReason.OFF_SUPPORT
        if _is_too_large(segment, context.lidar_height):
            return SkipReason.TOO_LARGE
    if _is_too_sparse(segment, context):
        return SkipReason.TOO_FEW_POINTS
    if _is_part_of_structure(segment, context) or _is_fence(segment, context.lidar_height):
        return SkipReason.WALL_LIKE
    if _is_foliage(segment, context.lidar_height):
        return SkipReason.FOLIAGE
    return None


def _is_cropped(segment: Segment, context: SceneContext) -> bool:
    """Test whether a long side of the segment lies on the border of a depth image."""
    if context.camera_image is None:
        return False
    on_border = context.camera_image.is_near_border(segment.points, segment.voxel_size)
    return on_border.sum() > THRESHOLDS.cropped_min_border_length * len(segment) ** 0.5


def _is_sensor_mount(segment: Segment, context: SceneContext) -> bool:
    """Test whether the segment is the tripod or the vehicle of a scanner."""
    if context.range_image is None or context.is_depth_frame:
        return False
    origin = context.range_image.origin
    length, _, height = segment.box_size
    is_under = compute_hull_depth(origin[None, :2], segment.footprint)[0] > -segment.voxel_size
    if not context.lidar_height:
        return bool(is_under and length < THRESHOLDS.mount_max_size * segment.top)
    # A lidar may see only the hood or the trunk of its car.
    distance = np.linalg.norm(segment.points[:, :2] - origin[:2], axis=1).max()
    is_beside = distance < THRESHOLDS.mount_max_size * context.lidar_height and height < length
    return bool(is_under or (is_beside and segment.upper[2] < origin[2]))


def _is_flat(segment: Segment, context: SceneContext, support: GroundSurface) -> bool:
    """Test whether the segment barely rises above its support, as a rug or a curb does."""
    noise = float(support.get_tolerances(segment.points[:1])[0])
    return segment.top < max(
        THRESHOLDS.plane_separation * noise,
        THRESHOLDS.flat_max_aspect * segment.box_size[0],
        THRESHOLDS.contact_margin * segment.voxel_size,
        THRESHOLDS.lidar_flat_max_height * context.lidar_height,
    )


def _continues_below_support(segment: Segment, point_count: int, context: SceneContext) -> bool:
    """Test for the top of something that stands beside the support, as a chair at a table does."""
    points = context.points_below_support
    base = segment.lower[2] - segment.bottom
    lower = (*(segment.lower[:2] - segment.voxel_size), base - segment.top)
    points = points[((points > lower) & (points < segment.upper + segment.voxel_size)).all(1)]
    is_below = compute_hull_depth(points[:, :2], segment.footprint) > -segment.voxel_size
    return bool(is_below.sum() > THRESHOLDS.negligible_max_ratio * point_count)


def _is_too_large(segment: Segment, lidar_height: float) -> bool:
    """Test whether a segment of a lidar scan exceeds a truck."""
    max_size = np.array(THRESHOLDS.lidar_object_max_size) * lidar_height
    return bool(lidar_height and (segment.box_size > max_size).any())


def _is_too_sparse(segment: Segment, context: SceneContext) -> bool:
    """Test whether the segment has too few surfels for its size."""
    if context.is_depth_frame:
        return False
    min_density = (
        THRESHOLDS.lidar_min_density if context.lidar_height else THRESHOLDS.object_min_density
    )
    return len(segment) < min_density * (segment.diameter / segment.voxel_size) ** 2


def _is_part_of_structure(segment: Segment, context: SceneContext) -> bool:
    """Test whether the segment lies along a wall, as a sill does, or reaches the ceiling."""
    points = subsample_evenly(segment.points, MAX_QUERY_POINTS)
    length, _, height = segment.box_size
    is_pillar = height > THRESHOLDS.pillar_min_aspect * length  # or a door frame
    max_depth = THRESHOLDS.wall_separation if is_pillar else THRESHOLDS.wall_strip_max_depth
    for wall in context.structure.walls:
        distances = np.abs(wall.plane.compute_heights(points))
        is_near = distances < max_depth * wall.front_thickness + segment.voxel_size
        if np.mean(is_near) > THRESHOLDS.majority_fraction:
            return True
    ceiling = context.structure.ceiling
    if ceiling is None:
        return False
    max_gap = THRESHOLDS.negligible_fraction * segment.top
    return ceiling.compute_heights(segment.points).min() < max_gap


def _is_fence(segment: Segment, lidar_height: float) -> bool:
    """Test whether a segment of a lidar scan is a long vertical sheet."""
    length, width, _ = segment.box_size
    is_low = segment.top < THRESHOLDS.vehicle_max_height * lidar_height  # as the side of a car is
    min_length = THRESHOLDS.vehicle_max_length if is_low else THRESHOLDS.fence_min_length
    return bool(
        0 < min_length * lidar_height < length and width < THRESHOLDS.thin_max_aspect * length
    )


def _is_foliage(segment: Segment, lidar_height: float) -> bool:
    """Test whether the segment is too rough to be a surface."""
    # In a lidar scan, a person is as rough as a bush, but not as long.
    is_long = 0 < lidar_height < segment.box_size[0]
    return segment.roughness > (
        THRESHOLDS.hedge_min_roughness if is_long else THRESHOLDS.foliage_min_roughness
    )
