"""Finding the walls of a bin, a tote or a tray among the parts of a depth frame.

Such walls form a hollow ring around several objects. Everything is in the scene frame.
"""

from functools import reduce

import numpy as np

from pointmend.geometry.boxes import compute_hull_depth, fit_box
from pointmend.inference.scene.segments import Segment
from pointmend.inference.scene.thresholds import THRESHOLDS

_SEED_COUNT = 6  # the longest parts
_MAX_CENTRAL_FRACTION = 0.01  # of a ring's surfels


def find_bin_walls(parts: list[Segment]) -> list[Segment]:
    """Find the parts that form a bin around other parts.

    Args:
        parts: The smooth or convex parts of a frame's foreground.

    Returns:
        Those of ``parts`` that belong to a bin.
    """
    walls: list[Segment] = []
    parts = [part for part in parts if len(part) >= THRESHOLDS.sliver_max_surfels]
    if len(parts) <= THRESHOLDS.heap_min_objects:
        return walls
    for seed in sorted(parts, key=lambda part: -part.box_size[0])[:_SEED_COUNT]:
        if seed not in walls:
            walls += _find_ring(seed, [part for part in parts if part not in walls])
    return walls


def _find_ring(seed: Segment, parts: list[Segment]) -> list[Segment]:
    """Return the parts of the bin whose longest wall is ``seed``, or none."""
    length = seed.box_size[0]
    margin = THRESHOLDS.rim_width * length + seed.voxel_size
    long_parts = [
        part
        for part in parts
        if THRESHOLDS.bin_wall_min_length * length < part.box_size[0] <= length
    ]
    outline = seed
    for _ in range(2):  # the adjacent walls, and then the opposite one
        group = [
            part
            for part in long_parts
            if np.maximum(part.lower - outline.upper, outline.lower - part.upper).max() < margin
        ]
        outline = reduce(Segment.merge_with, group)
    min_rim_length = THRESHOLDS.bin_wall_min_length * outline.box_size[1]
    ring = [part for part in group if _measure_rim(part, outline, margin) > min_rim_length]
    if not ring or not _is_hollow_ring(reduce(Segment.merge_with, ring), outline):
        return []
    contents = []
    for part in parts:
        if part in ring:
            continue
        depths = part.compute_footprint_depths(outline)
        if np.mean(np.abs(depths) < margin) > THRESHOLDS.majority_fraction:
            ring.append(part)  # a fragment of the rim or of an outer face
        elif np.median(depths) > 0 and len(part) >= THRESHOLDS.object_min_surfels:
            contents.append(part)
    return ring if len(contents) >= THRESHOLDS.heap_min_objects else []


def _measure_rim(part: Segment, outline: Segment, margin: float) -> float:
    """Return the length over which ``part`` lies within ``margin`` of the edge of ``outline``."""
    rim = part.points[compute_hull_depth(part.points[:, :2], outline.footprint) < margin, :2]
    return float(np.linalg.norm(np.ptp(rim, axis=0))) if len(rim) else 0


def _is_hollow_ring(ring: Segment, outline: Segment) -> bool:
    """Test whether ``ring`` surrounds the center of ``outline`` and leaves it uncovered."""
    box = fit_box(outline.points)
    x, y, _ = ((ring.points - box.centre) @ box.rotation / box.size.clip(1e-9)).T
    is_central = np.maximum(np.abs(x), np.abs(y)) < THRESHOLDS.bin_opening_half_size
    counts, _ = np.histogram(np.arctan2(y, x), THRESHOLDS.surround_sector_count, (-np.pi, np.pi))
    is_surrounding = (
        np.mean(counts >= THRESHOLDS.surround_min_points) > THRESHOLDS.majority_fraction
    )
    return bool(is_central.mean() < _MAX_CENTRAL_FRACTION and is_surrounding)
