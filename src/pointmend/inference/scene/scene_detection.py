"""The entry points of segmentation, and the decision whether a cloud is a scene or one object.

A tabletop, a seat and a deck are also planes with objects on them. A support differs from them in
that it has no body below it, and extends well beyond the bulky objects that stand on it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointmend.geometry.boxes import compute_hull_depth, compute_hull_planes, fit_box
from pointmend.geometry.neighbors import sample_true_indices
from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.blas_threads import limit_blas_threads
from pointmend.inference.preprocess.cleaning import convert_to_cloud
from pointmend.inference.scene.annotations import (
    Labels,
    marks_only_ground,
    resolve_labels,
    segment_by_boxes,
    segment_by_labels,
)
from pointmend.inference.scene.context import SceneContext
from pointmend.inference.scene.geometry.ground import GroundSurface
from pointmend.inference.scene.segmentation import Segmentation, segment_foreground
from pointmend.inference.scene.thresholds import THRESHOLDS
from pointmend.structures import Box, PointCloud

MAX_DETECTION_POINTS = 1_000_000  # a larger cloud is classified by a sample
_MAX_OBJECT_SAMPLE_POINTS = 512


@limit_blas_threads()
def segment(
    cloud: PointCloud | ArrayLike,
    up: str | None = "auto",
    labels: Labels = "auto",
    boxes: Sequence[Box] | None = None,
) -> Segmentation:
    """Find the supports, the walls and the objects of a scene.

    Args:
        cloud: The scene, as a cloud or as points, ``(N, 3)``, in any unit.
        up: The axis that the support roughly faces. ``"auto"`` infers it.
        labels: Replaces the geometric search: an integer for each point, ``(N,)``, with 0 outside
            objects, or the name of such an attribute. ``"auto"`` takes ``instance``, ``object``
            or ``label`` if the cloud has one. None always searches.
        boxes: Replaces both the search and ``labels``: boxes in the cloud's frame.

    Returns:
        The segmentation, which may have no objects.
    """
    cloud = convert_to_cloud(cloud)
    context = SceneContext(cloud, up)
    if boxes is not None:
        return segment_by_boxes(context, boxes)
    segmentation = _apply_labels(context, labels)
    if segmentation is not None:
        return segmentation
    if context.is_depth_frame and not context.fills_image:  # its support may be an object's top
        segmentation = _detect_scene(context)
    return segmentation or segment_foreground(context)


@limit_blas_threads()
def find_scene(
    cloud: PointCloud | ArrayLike, up: str | None = "auto", labels: Labels = "auto"
) -> Segmentation | None:
    """Segment a cloud if it shows objects on a support.

    Args:
        cloud: A cloud or points, ``(N, 3)``, in any unit.
        up: As in ``segment``.
        labels: As in ``segment``. They do not affect the decision, since the labels of a single
            object would denote its parts.

    Returns:
        The segmentation, or None if the cloud is a single object.
    """
    cloud = convert_to_cloud(cloud)
    if len(cloud) < THRESHOLDS.scene_min_points:
        return None
    if len(cloud) <= MAX_DETECTION_POINTS or cloud.camera is not None:
        segmentation = _detect_scene(SceneContext(cloud, up))
    else:
        segmentation = _detect_scene_by_sample(cloud, up)
    if segmentation is None:
        return None
    return _apply_labels(segmentation.survey, labels) or segmentation


def _apply_labels(context: SceneContext, labels: Labels) -> Segmentation | None:
    """Segment by labels, or return None if there are none or they only mark the ground."""
    point_labels = resolve_labels(context.cloud, labels)
    if point_labels is None:
        return None
    is_automatic = isinstance(labels, str) and labels == "auto"
    if is_automatic and marks_only_ground(context, point_labels):
        return None
    segmentation = segment_by_labels(context, point_labels)
    if not segmentation.objects and marks_only_ground(context, point_labels):
        return None
    return segmentation


def _detect_scene_by_sample(cloud: PointCloud, up: str | None) -> Segmentation | None:
    """Classify a random sample of a large cloud, and segment all points if it is a scene."""
    rng = np.random.default_rng(0)
    indices = sample_true_indices(np.ones(len(cloud), bool), MAX_DETECTION_POINTS // 4, rng)
    sample = replace(cloud, points=cloud.points[indices], attributes={})
    segmentation = _detect_scene(SceneContext(sample, up))
    if segmentation is None:
        return None
    has_support = segmentation.survey.main_support is not None
    return segment_foreground(SceneContext(cloud, up, detect_support=has_support))


def _detect_scene(context: SceneContext) -> Segmentation | None:
    """Return the segmentation of a scene, or None for a single object."""
    if len(context.plane_sample.points) < THRESHOLDS.scene_min_points:  # it is mostly padding
        return None
    if context.fills_image or _surrounds_sensor(context):
        return segment_foreground(context)
    support = context.main_support
    if support is not None:
        body_ratio = context.plane_sample.compute_below_ratio(support, THRESHOLDS.body_margin)
        has_body = body_ratio > THRESHOLDS.substantial_fraction
        if _may_be_floor(context, has_body):
            segmentation = segment_foreground(context)
            if _has_objects_on_support(segmentation, has_body):
                return segmentation
        if not (has_body or context.is_depth_frame):  # a camera does not see below a box's top
            return None
    if len(context.cloud) < THRESHOLDS.unsupported_scene_min_points and not context.is_depth_frame:
        return None
    if support is not None:
        context = context.rebuild_without_support()  # the plane may be the hoods of cars
    segmentation = segment_foreground(context)
    return segmentation if _has_objects_side_by_side(segmentation) else None


def _is_upright(context: SceneContext) -> bool:
    """Test whether the support faces a given direction, the sensor, +y or +z."""
    return context.has_up_prior or context.up[1:].max() > THRESHOLDS.horizontal_min_cosine


def _is_axis_aligned(context: SceneContext) -> bool:
    """Test whether the support faces along a coordinate axis, as the faces of stored shapes do."""
    return np.abs(context.up).max() > THRESHOLDS.horizontal_min_cosine


def _is_enclosed(context: SceneContext) -> bool:
    """Test whether walls bound the support on most sides."""
    outer_wall_count = sum(np.isinf(wall.back_thickness) for wall in context.structure.walls)
    return outer_wall_count >= THRESHOLDS.room_min_walls


def _may_be_floor(context: SceneContext, has_body: bool) -> bool:
    """Test the main support alone, which spares most single objects their segmentation."""
    if context.viewpoint is not None or len(context.cloud) > THRESHOLDS.dense_min_points:
        return True
    if has_body:
        return False
    return _is_upright(context) or not _is_axis_aligned(context) or _is_enclosed(context)


def _surrounds_sensor(context: SceneContext) -> bool:
    """Test for a scan of a street or a room from within, which is a scene even without objects."""
    if context.viewpoint is None or context.main_support is None or context.is_depth_frame:
        return False
    return bool(context.structure.supports[0].is_within_outline(context.viewpoint[None])[0])


class _SupportEvidence(NamedTuple):
    """Measurements of the main support, and of the objects on it that floor surrounds."""

    object_count: int
    object_fraction: float  # of the valid points, in those objects
    floor_fraction: float  # of the sampled points, or of their area
    area_ratio: float  # of the floor's bounding rectangle to those of all objects
    resembles_deck: bool  # the objects may be a cabin on a deck, or a fuselage between wings

    @property
    def has_several_objects(self) -> bool:
        """Whether there are more objects than one shape usually has on one of its planes."""
        return self.object_count >= THRESHOLDS.several_objects_min_count

    @property
    def is_spacious(self) -> bool:
        """Whether the floor is far larger than the objects, and is not just part of one."""
        is_mostly_floor = (
            self.floor_fraction > THRESHOLDS.spacious_min_floor_fraction
            and self.object_fraction > THRESHOLDS.negligible_fraction
        )
        return self.area_ratio > THRESHOLDS.spacious_min_area_ratio and (
            self.has_several_objects or is_mostly_floor or not self.resembles_deck
        )

    @property
    def is_plausible(self) -> bool:
        """Whether both the floor and the objects are large enough for a scene."""
        return (
            self.floor_fraction > THRESHOLDS.substantial_fraction
            and self.area_ratio > THRESHOLDS.scene_min_area_ratio
            and (self.is_spacious or self.object_fraction > THRESHOLDS.negligible_fraction)
        )


def _measure_support(segmentation: Segmentation) -> _SupportEvidence | None:
    """Measure the main support, or return None if no object on it is surrounded by floor."""
    context = segmentation.survey
    sample = context.plane_sample
    ground = context.structure.supports[0]
    is_floor = np.abs(ground.compute_heights(sample.points)) < sample.tolerances
    is_floor &= ground.is_observed_near(sample.points)
    floor = sample.points[is_floor]
    valid_count = np.count_nonzero(context.valid_mask)

    object_area = 0
    fractions = []
    inside_fractions = []
    for scene_object in segmentation.objects:
        points = context.points[subsample_evenly(scene_object.indices, _MAX_OBJECT_SAMPLE_POINTS)]
        box = fit_box(points)
        object_area += box.size[0] * box.size[1]
        stands_on_ground = scene_object.base_height == 0 and scene_object.support is ground
        if stands_on_ground and _is_surrounded(points, box, ground, floor):
            fraction = len(scene_object.indices) / valid_count
            is_inside = ground.is_within_outline(points, THRESHOLDS.support_outline_margin)
            fractions.append(fraction)
            inside_fractions.append(fraction * is_inside.mean())
    if not fractions:
        return None
    length, width, _ = fit_box(floor).size
    heights = context.relative_heights[context.foreground_indices]
    raised_fraction = np.count_nonzero(heights > THRESHOLDS.plane_inlier_distance) / valid_count
    is_overhung = sum(inside_fractions) < THRESHOLDS.majority_fraction * raised_fraction
    return _SupportEvidence(
        object_count=len(fractions),
        object_fraction=sum(fractions),
        floor_fraction=sample.compute_coverage(is_floor),
        area_ratio=length * width / object_area,
        resembles_deck=bool(is_overhung or length > THRESHOLDS.deck_min_aspect * width),
    )


def _is_surrounded(points: np.ndarray, box: Box, ground: GroundSurface, floor: np.ndarray) -> bool:
    """Test whether an object is bulky and has ``floor`` on most sides. It occludes one side."""
    length, width, _ = box.size
    height = ground.compute_heights(points).max()
    if min(width, height) < THRESHOLDS.thin_max_aspect * max(length, height):
        return False
    depths = compute_hull_depth(floor[:, :2], compute_hull_planes(points[:, :2], 1e-4))
    x, y = (floor[depths < -THRESHOLDS.surround_min_distance * length, :2] - box.centre[:2]).T
    counts, _ = np.histogram(np.arctan2(y, x), THRESHOLDS.surround_sector_count, (-np.pi, np.pi))
    return bool(
        np.count_nonzero(counts >= THRESHOLDS.surround_min_points)
        > THRESHOLDS.surround_sector_count / 2
    )


def _has_objects_on_support(segmentation: Segmentation, has_body: bool) -> bool:
    """Test whether the main support is a floor, a table or a road with objects on it."""
    context = segmentation.survey
    evidence = _measure_support(segmentation)
    if evidence is None or not evidence.is_plausible:
        return False
    is_spacious = evidence.is_spacious
    is_upright = _is_upright(context)
    is_axis_aligned = _is_axis_aligned(context)
    if has_body:  # it may still be a table above a floor, or a road above its verges
        if context.viewpoint is not None:
            return is_spacious or evidence.has_several_objects
        return evidence.has_several_objects and (
            not is_axis_aligned or (is_upright and is_spacious)
        )
    if _is_enclosed(context):
        has_open_floor = evidence.floor_fraction > THRESHOLDS.room_min_floor_fraction
        if evidence.object_count >= THRESHOLDS.heap_min_objects or (is_upright and has_open_floor):
            return True
        if not (is_spacious or (is_upright and evidence.has_several_objects)):  # a cabinet
            return False
    if is_axis_aligned and not is_upright:
        is_inverted = context.up[1] < -THRESHOLDS.horizontal_min_cosine  # a table on its top
        return is_spacious and not is_inverted and len(context.cloud) > THRESHOLDS.dense_min_points
    is_small = len(context.cloud) < THRESHOLDS.small_scene_max_points
    if is_small and evidence.area_ratio < THRESHOLDS.small_scene_min_area_ratio:
        return False
    return is_spacious or evidence.has_several_objects or not evidence.resembles_deck


def _has_objects_side_by_side(segmentation: Segmentation) -> bool:
    """Test for bulky objects on one level, such as cars whose road was removed."""
    context = segmentation.survey
    points = context.points
    # A depth frame's gaps are reliable. In other clouds, only similar parts are separate objects.
    min_count = 0 if context.is_depth_frame else THRESHOLDS.peer_min_fraction * len(points)
    objects = [points[each.indices] for each in segmentation.objects]
    objects = [each for each in objects if len(each) > min_count]
    sizes = np.array([fit_box(each).size for each in objects]).reshape(-1, 3)
    is_bulky = sizes.min(1) > THRESHOLDS.thin_max_aspect * sizes.max(1)
    objects = list(compress(objects, is_bulky))
    min_total_count = THRESHOLDS.majority_fraction * len(points)
    if len(objects) < 2 or sum(map(len, objects)) < min_total_count:
        return False
    sizes = sizes[is_bulky]
    lengths, _, heights = sizes.T
    bases = np.array([each[:, 2].min() for each in objects])
    if context.camera_image is not None:
        # The base of a ball is not visible, so bases need only be roughly level. The parts that
        # self-occlusion separates share one silhouette.
        standing = list(compress(objects, bases - bases.min() < heights))
        silhouettes = [context.camera_image.find_silhouette(each) for each in standing]
        counts = np.bincount(silhouettes, [len(each) for each in standing])
        return bool(counts.sum() - counts.max() > THRESHOLDS.negligible_fraction * len(points))
    return bool(
        np.ptp(bases) < THRESHOLDS.peers_max_base_spread * heights.min()
        and (sizes.min(0) > THRESHOLDS.peers_min_size_ratio * sizes.max(0)).all()
        and (heights < lengths).all()
    )
