"""Segmenting a scene by given annotations: a mask, per-point labels, or boxes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pointmend.errors import InputError
from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.scene.context import SceneContext
from pointmend.inference.scene.depth_grouping import merge_container_walls
from pointmend.inference.scene.geometry.convexity import compute_exposed_fraction
from pointmend.inference.scene.geometry.surfels import Surfels, group_indices
from pointmend.inference.scene.geometry.visibility import RangeImage
from pointmend.inference.scene.grouping import score_fragment_merge
from pointmend.inference.scene.rejection import SkipReason
from pointmend.inference.scene.segmentation import (
    SceneObject,
    Segmentation,
    VoxelizedPoints,
    estimate_base_height,
    segment_foreground,
)
from pointmend.inference.scene.segments import Segment, SegmentBoundary, merge_segments
from pointmend.inference.scene.thresholds import THRESHOLDS
from pointmend.structures import Box, PointCloud

Labels = ArrayLike | str | None
LABEL_ATTRIBUTES = ("instance", "object", "label")
MAX_LABEL_COUNT = 5000
_MAX_OBJECT_SAMPLE_POINTS = 2048


def resolve_labels(cloud: PointCloud, labels: Labels) -> np.ndarray | None:
    """Convert a ``labels`` argument to an array.

    Args:
        cloud: The scene, with N points.
        labels: An array, None, an attribute name, or ``"auto"`` for the first of
            ``LABEL_ATTRIBUTES`` that holds more than one distinct integer.

    Returns:
        The labels, ``(N,)``, or None if there are none.

    Raises:
        InputError: If ``labels`` names an attribute that the cloud lacks.
    """
    if not isinstance(labels, str):
        return None if labels is None else np.asarray(labels)
    if labels == "auto":
        for name in LABEL_ATTRIBUTES:
            values = cloud.attributes.get(name)
            if values is not None and _is_integer_vector(values) and values.min() < values.max():
                return values
        return None
    if labels not in cloud.attributes:
        names = ", ".join(cloud.attributes) or "none"
        raise InputError(f"the scan has no attribute {labels!r} to use as labels; it has {names}")
    return cloud.attributes[labels]


def _is_integer_vector(values: np.ndarray) -> bool:
    """Test whether ``values`` is one-dimensional and holds only integers, in any numeric dtype."""
    if values.ndim != 1:
        return False
    return values.dtype.kind in "iub" or (values.dtype.kind == "f" and not (values % 1).any())


def marks_only_ground(context: SceneContext, labels: np.ndarray) -> bool:
    """Test whether labels only separate the support from the rest, as a ground filter's do.

    Args:
        context: The scene, with N points.
        labels: Integers, ``(N,)``.

    Returns:
        Whether nearly all of the foreground has one label, and most of the support has others.
    """
    foreground_labels = labels[context.foreground_indices]
    support_labels = labels[np.abs(context.relative_heights) < 1]
    if not (len(foreground_labels) and len(support_labels)):
        return False
    values, counts = np.unique(foreground_labels, return_counts=True)
    return bool(
        counts.max() > THRESHOLDS.near_total_fraction * counts.sum()
        and np.mean(support_labels != values[counts.argmax()]) > THRESHOLDS.majority_fraction
    )


def segment_by_labels(context: SceneContext, labels: np.ndarray) -> Segmentation:
    """Segment a scene by instance or class labels.

    A label that lies on a support or a wall denotes that surface. If it is the only label, it
    marks the region to search instead.

    Args:
        context: The scene, with N points.
        labels: Integers, ``(N,)``, 0 or negative outside objects.

    Returns:
        The objects, in ascending order of their labels.

    Raises:
        InputError: If ``labels`` has the wrong shape or dtype, or too many distinct values.
    """
    point_count = len(context.cloud)
    if labels.shape != (point_count,) or not _is_integer_vector(labels):
        raise InputError(
            f"labels must be an integer for each of the {point_count:,} points, "
            f"got {labels.dtype} of shape {labels.shape}"
        )
    # The inserted 0 makes index 0 the background even if no point has that label.
    label_values, labels = np.unique(np.insert(labels, 0, 0).clip(0), return_inverse=True)
    labels = labels[1:]
    if len(label_values) > MAX_LABEL_COUNT:
        raise InputError(
            f"labels may have at most {MAX_LABEL_COUNT:,} distinct values, "
            f"got {len(label_values):,}"
        )
    if labels.min() < labels.max():
        context = _discard_false_support(context, labels)
    is_binary = len(label_values) == 2
    is_above_support = context.relative_heights > THRESHOLDS.foreground_min_height
    is_foreground = np.zeros(point_count, bool)
    is_foreground[context.foreground_indices] = True

    segmentation = Segmentation(context)
    for indices in group_indices(labels - 1):
        foreground_fraction = is_foreground[indices].mean()
        if is_binary and foreground_fraction < THRESHOLDS.region_mask_max_foreground:
            return segment_foreground(context, indices[is_foreground[indices]])
        if foreground_fraction < THRESHOLDS.label_min_foreground:
            segmentation.left[SkipReason.ON_STRUCTURE] += 1
            continue
        if is_binary and context.is_depth_frame:
            heap = segment_foreground(context, indices[is_foreground[indices]])
            if _is_heap(heap, len(indices)):
                return heap
        instances = _refine_mask(context, labels, indices[is_above_support[indices]], is_binary)
        name = str(int(label_values[labels[indices[0]]]))
        _add_objects(segmentation, instances, name, box=None)
    _assign_supports(segmentation)
    return segmentation


def _is_heap(segmentation: Segmentation, point_count: int) -> bool:
    """Test whether a mask of ``point_count`` points holds many objects, not the parts of one."""
    counts = [len(scene_object.indices) for scene_object in segmentation.objects]
    return len(counts) >= THRESHOLDS.heap_min_objects and 2 * max(counts) < point_count


def segment_by_boxes(context: SceneContext, boxes: Sequence[Box]) -> Segmentation:
    """Segment a scene by boxes. A point in two boxes belongs to the one that it is deeper in.

    Args:
        context: The scene.
        boxes: Boxes in the cloud's frame.

    Returns:
        One object for each box with enough points, in the order of ``boxes``.

    Raises:
        InputError: If the cloud's coordinates are in degrees.
    """
    if context.projection:
        raise InputError("boxes require a scan in meters or another length unit, not in degrees")
    labels = _label_points_in_boxes(context, boxes)
    context = _discard_false_support(context, labels)
    segmentation = Segmentation(context)
    foreground_labels = labels[context.foreground_indices]
    for label, box in enumerate(boxes, 1):
        if box.tight:
            instances = [np.flatnonzero(labels == label)]
        else:
            indices = context.foreground_indices[foreground_labels == label]
            instances = _refine_mask(context, labels, indices, is_binary=False)
            instances = sorted(instances, key=len)[-1:]  # only the largest
        _add_objects(segmentation, instances, box.name, box)
    _assign_supports(segmentation)
    return segmentation


def _label_points_in_boxes(context: SceneContext, boxes: Sequence[Box]) -> np.ndarray:
    """Return the one-based index of each point's box, or 0 outside all boxes, ``(N,)``."""
    points = context.cloud.points
    labels = np.zeros(len(points), np.int64)
    best_distances = np.full(len(points), np.inf)
    for label, box in enumerate(boxes, 1):
        nearby = np.flatnonzero(np.abs(points[:, 0] - box.centre[0]) < np.linalg.norm(box.size))
        offsets = (points[nearby] - box.centre) @ box.rotation / box.size
        distances = np.abs(offsets).max(1, initial=0)
        is_inside = distances < np.minimum(best_distances[nearby], THRESHOLDS.box_half_extent)
        is_inside &= context.valid_mask[nearby]
        if box.tight:  # it locates the road, even where little of the road was observed
            is_above_support = context.relative_heights[nearby] > THRESHOLDS.foreground_min_height
            is_inside &= is_above_support | (offsets[:, 2] > THRESHOLDS.box_road_max_offset)
        labels[nearby[is_inside]] = label
        best_distances[nearby[is_inside]] = distances[is_inside]
    return labels


def _discard_false_support(context: SceneContext, labels: np.ndarray) -> SceneContext:
    """Rebuild a context whose support is a face of an object, as in a cloud of only objects."""
    on_support = np.abs(context.relative_heights) < 1
    counts = np.bincount(labels[on_support], minlength=1)
    if (
        counts[0] < THRESHOLDS.substantial_fraction * counts.sum()
        and on_support[labels == counts.argmax()].mean() < THRESHOLDS.majority_fraction
    ):
        return context.rebuild_without_support()
    return context


def _refine_mask(
    context: SceneContext, labels: np.ndarray, indices: np.ndarray, is_binary: bool
) -> list[np.ndarray]:
    """Split the points of one label into instances, without the background at the mask's edge."""
    if len(indices) < THRESHOLDS.object_min_points:
        return []
    label = labels[indices[0]]
    nearby = _find_nearby_foreground(context, indices)
    voxelized = VoxelizedPoints(context, nearby)
    surfels = voxelized.surfels
    is_labeled = (
        voxelized.compute_masked_fractions(labels[nearby] == label) > THRESHOLDS.mask_min_fraction
    )
    is_free = (
        voxelized.compute_masked_fractions(labels[nearby] == 0) > THRESHOLDS.unlabeled_min_fraction
    )
    mask = _grow_mask(surfels, is_labeled, is_free)
    selected = np.flatnonzero(mask)
    segments = [
        Segment(surfels, voxelized.heights, selected[component])
        for component in surfels.select_subset(selected).find_components()
    ]
    if not segments:
        return []

    # A strip of background is small, and its surface continues outside the mask.
    outgoing_edge_counts = np.bincount(surfels.sources, ~mask[surfels.targets], len(mask))
    max_strip_size = THRESHOLDS.minor_max_ratio * max(map(len, segments))
    segments = [
        segment
        for segment in segments
        if len(segment) > max_strip_size
        or outgoing_edge_counts[segment.indices].mean() < THRESHOLDS.strip_min_outgoing_edges
    ]
    if context.camera_image is not None:
        segments = merge_container_walls(segments)
    score_merge = partial(_score_label_merge, range_image=context.camera_image, is_binary=is_binary)
    segments = merge_segments(segments, surfels, score_merge, THRESHOLDS.wide_search_radius)
    min_size = THRESHOLDS.negligible_max_ratio * max(map(len, segments))
    instances = voxelized.assign_points([each for each in segments if len(each) > min_size])
    return [instance[np.isin(labels[instance], (0, label))] for instance in instances]


def _find_nearby_foreground(context: SceneContext, indices: np.ndarray) -> np.ndarray:
    """Return ``indices`` together with the foreground points in their expanded bounding box."""
    points = context.points[indices]
    extent = np.ptp(np.quantile(points, THRESHOLDS.core_quantiles, axis=0), axis=0).max()
    margin = THRESHOLDS.mask_margin * extent
    nearby = context.foreground_indices
    for axis, values in enumerate(points.T):
        positions = context.points[nearby, axis]
        nearby = nearby[(positions > values.min() - margin) & (positions < values.max() + margin)]
    return np.union1d(nearby, indices)


def _grow_mask(surfels: Surfels, mask: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """Extend a possibly undersized ``mask``, ``(V,)``, along smooth surface onto free surfels."""
    source_normals = surfels.normals[surfels.sources]
    target_normals = surfels.normals[surfels.targets]
    cosines = np.abs(np.einsum("ij,ij->i", source_normals, target_normals))
    can_grow = (cosines > THRESHOLDS.similar_min_cosine) & is_free[surfels.targets]
    mask = mask.copy()
    for _ in range(THRESHOLDS.mask_growth_steps):
        mask[surfels.targets[can_grow & mask[surfels.sources]]] = True
    return mask


def _score_label_merge(
    segment: Segment,
    target: Segment,
    boundary: SegmentBoundary,
    range_image: RangeImage | None,
    is_binary: bool,
) -> float:
    """Score two segments with one label. A class label or a binary mask may span many objects."""
    gap = segment.compute_gap(target) / max(segment.diameter, target.diameter)
    is_minor = len(segment) < THRESHOLDS.minor_max_ratio * len(target)
    if range_image is None:
        proximity_score = THRESHOLDS.fragment_max_gap - gap if is_minor else 0
        return score_fragment_merge(segment, target, boundary) or proximity_score
    exposed = compute_exposed_fraction(
        range_image, segment.points, target.points, segment.voxel_size
    )
    if exposed < THRESHOLDS.label_max_exposed_fraction:
        return THRESHOLDS.label_occluded_max_gap - gap
    return THRESHOLDS.fragment_max_gap - gap if is_minor or not is_binary else 0


def _add_objects(
    segmentation: Segmentation, instances: Sequence[np.ndarray], name: str, box: Box | None
) -> None:
    """Add the instances that have enough points, or count the annotation as skipped."""
    instances = [indices for indices in instances if len(indices) >= THRESHOLDS.object_min_points]
    segmentation.objects += [SceneObject(indices, None, None, name, box) for indices in instances]
    if not instances:
        segmentation.left[SkipReason.TOO_FEW_POINTS] += 1


def _assign_supports(segmentation: Segmentation) -> None:
    """Set the support and the base height of every object."""
    context = segmentation.survey
    segments = [_build_segment(context, each.indices) for each in segmentation.objects]
    for scene_object, segment in zip(segmentation.objects, segments, strict=True):
        support = context.find_support(segment.points)
        scene_object.support = support
        if support is not None:
            scene_object.base_height = estimate_base_height(segment, segments, context, support)


def _build_segment(context: SceneContext, indices: np.ndarray) -> Segment:
    """Wrap a sample of the points ``indices`` as a segment without normals or edges."""
    points = context.points[subsample_evenly(indices, _MAX_OBJECT_SAMPLE_POINTS)]
    diagonal = float(np.linalg.norm(np.ptp(points, axis=0)))
    no_edges = np.empty(0, int)
    surfels = Surfels(
        points,
        normals=np.zeros_like(points),
        roughness=np.zeros_like(points[:, 0]),
        sources=no_edges,
        targets=no_edges,
        voxel_size=THRESHOLDS.annotated_voxel_size * diagonal + 1e-9,
    )
    heights, _ = context.compute_heights(points)
    return Segment(surfels, heights, np.arange(len(points)))
