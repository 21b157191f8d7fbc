"""The walls and the ceiling of a scene with z up. Lengths are in scene radii."""

from typing import NamedTuple

import numpy as np

from pointmend.inference.scene.geometry.ground import GroundSurface
from pointmend.inference.scene.geometry.planes import Plane
from pointmend.inference.scene.geometry.surfels import group_indices
from pointmend.inference.scene.geometry.visibility import RangeImage
from pointmend.inference.scene.plane_sample import PlanarRegion, PlaneSample
from pointmend.inference.scene.thresholds import THRESHOLDS


class Wall(NamedTuple):
    """A vertical slab of limited length.

    Attributes:
        plane: The plane, with its normal pointing into the room.
        direction: Horizontal unit vector along the wall, ``(3,)``.
        interval: The wall's range of coordinates along ``direction``.
        front_thickness: Extent in front of the plane.
        back_thickness: Extent behind the plane.
    """

    plane: Plane
    direction: np.ndarray
    interval: tuple[float, float]
    front_thickness: float
    back_thickness: float

    def is_alongside(self, points: np.ndarray) -> np.ndarray:
        """Test whether points project onto the wall's interval.

        Args:
            points: ``(N, 3)``.

        Returns:
            A mask, ``(N,)``.
        """
        positions = points @ self.direction.astype(points.dtype)
        return (positions > self.interval[0]) & (positions < self.interval[1])

    def contains_points(self, points: np.ndarray) -> np.ndarray:
        """Test whether points lie inside the wall.

        Args:
            points: ``(N, 3)``.

        Returns:
            A mask, ``(N,)``.
        """
        heights = self.plane.compute_heights(points)
        in_slab = (heights < self.front_thickness) & (heights > -self.back_thickness)
        return in_slab & self.is_alongside(points)


def find_ceiling(
    sample: PlaneSample, floor: PlanarRegion, viewpoint: np.ndarray | None
) -> Plane | None:
    """Find the ceiling of a scene with z up.

    Args:
        sample: The scene's dominant planes.
        floor: The main support.
        viewpoint: Position of the sensor, ``(3,)``, if known.

    Returns:
        The ceiling, with its normal pointing down and lowered by its thickness, or None.
    """
    # Unlike a tabletop, a ceiling has walls around it.
    wall_fraction = sum(
        sample.get_inlier_fraction(region)
        for region in sample.regions
        if abs(region.plane.normal[2]) < THRESHOLDS.perpendicular_max_cosine
    )
    if wall_fraction <= THRESHOLDS.substantial_fraction:
        return None
    for region in sample.regions:
        plane = region.plane if region.plane.normal[2] < 0 else region.plane.flip_normal()
        if plane.normal[2] > -THRESHOLDS.horizontal_min_cosine:
            continue
        if sample.get_inlier_fraction(region) < THRESHOLDS.substantial_fraction:
            continue
        thickness = THRESHOLDS.plane_separation * sample.get_tolerance(region)
        height = np.median(floor.plane.compute_heights(sample.points[region.inliers]))
        # Unlike the top of a box, it has floor below it.
        floor_coverage = np.mean(sample.compute_outline_depths(region)[floor.inliers] > 0)
        above_fraction = np.mean(plane.compute_heights(sample.points) < -thickness)
        if (
            (viewpoint is None or plane.compute_heights(viewpoint) > 0)
            and height > THRESHOLDS.room_min_height
            and floor_coverage > THRESHOLDS.ceiling_min_floor_coverage
            and above_fraction < THRESHOLDS.negligible_fraction
        ):
            return Plane(plane.normal, plane.offset + thickness)
    return None


def find_walls(
    sample: PlaneSample,
    ground: GroundSurface,
    floor_points: np.ndarray,
    max_object_length: float,
    ceiling: Plane | None,
    camera_image: RangeImage | None,
) -> list[Wall]:
    """Find vertical planes that bound the floor, are longer than any object, or are room-high.

    Args:
        sample: The scene's dominant planes, with z up.
        ground: The main support.
        floor_points: The sampled points on it, ``(F, 3)``.
        max_object_length: A longer plane is a wall wherever it stands.
        ceiling: The result of ``find_ceiling``.
        camera_image: The observation of a depth frame, which may crop a wall anywhere.

    Returns:
        The walls.
    """
    walls = []
    partitions = []  # shorter planes with their heights; they are walls only if they are room-high
    room_heights = []
    for region in sample.regions:
        if abs(region.plane.normal[2]) > THRESHOLDS.perpendicular_max_cosine:
            continue
        plane = region.plane
        if not np.median(plane.compute_heights(floor_points)) > 0:
            plane = plane.flip_normal()
        direction = np.cross((0, 0, 1), plane.normal)
        thickness = THRESHOLDS.wall_thickness * sample.get_tolerance(region)
        floor_width = np.ptp(np.quantile(floor_points @ direction, THRESHOLDS.extent_quantiles))
        floor_behind_fraction = np.mean(plane.compute_heights(floor_points) < -thickness)
        is_behind = plane.compute_heights(sample.points) < -THRESHOLDS.wall_separation * thickness
        for inliers, start, end in _split_at_gaps(sample, region, direction, floor_width):
            margin = np.median(sample.radii[inliers])
            wall = Wall(plane, direction, (start - margin, end + margin), thickness, thickness)
            heights = ground.compute_heights(sample.points[inliers])
            height = np.quantile(heights, THRESHOLDS.extent_quantiles[1])
            behind_count = (wall.is_alongside(sample.points) & is_behind).sum()
            bounds_floor = (
                floor_behind_fraction < THRESHOLDS.negligible_fraction
                and end - start > THRESHOLDS.outer_wall_min_length * floor_width
            )
            if bounds_floor and behind_count < THRESHOLDS.minor_max_ratio * len(inliers):
                walls.append(wall._replace(back_thickness=np.inf))
                room_heights.append(height)
            elif end - start > max_object_length or (  # or a counter, with a wall behind it
                bounds_floor and sample.is_cropped(PlanarRegion(plane, inliers), camera_image)
            ):
                walls.append(wall)
            elif end - start > THRESHOLDS.partition_min_length * floor_width and not camera_image:
                partitions.append((wall, height))
    if ceiling is not None:
        room_heights.append(np.median(ceiling.compute_heights(floor_points)))
    if len(room_heights) > 1 and max(room_heights) > THRESHOLDS.room_min_height:
        min_height = THRESHOLDS.near_total_fraction * max(room_heights)
        walls += [wall for wall, height in partitions if height > min_height]
    return walls


def _split_at_gaps(
    sample: PlaneSample, region: PlanarRegion, direction: np.ndarray, floor_width: float
) -> list[tuple[np.ndarray, float, float]]:
    """Split a vertical region into runs along ``direction``: their inliers, starts and ends."""
    inliers = region.inliers[(sample.points[region.inliers] @ direction).argsort()]
    positions = sample.points[inliers] @ direction
    min_gaps = np.maximum(
        THRESHOLDS.wall_gap_neighborhoods * sample.radii[inliers[1:]],
        THRESHOLDS.wall_gap_width * floor_width,
    )
    run_labels = np.r_[0, (np.diff(positions) > min_gaps).cumsum()]
    return [
        (inliers[run], positions[run[0]], positions[run[-1]])
        for run in group_indices(run_labels)
        if len(run) >= THRESHOLDS.wall_min_fraction * len(sample.points)
    ]
