"""The space that a scene leaves for one object's completion. Everything is in the scene frame."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pointmend.geometry.boxes import compute_hull_depth, compute_hull_planes
from pointmend.geometry.neighbors import find_nearest
from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.scene.context import SceneContext
from pointmend.inference.scene.segmentation import SceneObject
from pointmend.inference.scene.thresholds import THRESHOLDS

_MAX_SAMPLE_POINTS = 2048


class _Obstacle:
    """An object as its neighbors see it.

    Neighbors do not refer to each other's ``FreeSpace``, since that reference cycle would keep the
    entire scene in memory.
    """

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self.lower = points.min(0)
        self.upper = points.max(0)
        self.diameter = float(np.linalg.norm(self.upper - self.lower))

    @cached_property
    def hull(self) -> np.ndarray:
        """Face equations of the convex hull, ``(F, 4)``."""
        return compute_hull_planes(self.points, 1e-3 * self.diameter).astype(np.float32)


class FreeSpace:
    """The space above the support, in front of the walls, outside the neighbors, and unobserved.

    Args:
        context: The scene.
        scene_object: The object that may occupy the space.

    Attributes:
        points: A sample of the object's measured points, ``(N, 3)``.
        diameter: Diagonal of their bounding box.
    """

    def __init__(self, context: SceneContext, scene_object: SceneObject) -> None:
        self._context = context
        self._object = scene_object
        self.points = context.points[subsample_evenly(scene_object.indices, _MAX_SAMPLE_POINTS)]
        self._obstacle = _Obstacle(self.points)
        self.diameter = self._obstacle.diameter
        support = scene_object.support
        noise = float(np.median(support.get_tolerances(self.points))) if support else 0
        min_tolerance, max_tolerance = np.array(THRESHOLDS.surface_tolerance_range) * self.diameter
        self._tolerance = float(np.clip(noise, min_tolerance, max_tolerance))
        self._neighbors: list[tuple[_Obstacle, bool]] = []  # and whether the object intrudes
        self._walls = [
            wall
            for wall in context.structure.walls
            if wall.is_alongside(self.points).any()
            and (wall.plane.compute_heights(self.points) > 0).all()
        ]

    def exclude_neighbors(self, spaces: Sequence["FreeSpace"]) -> None:
        """Remove the space that nearby objects occupy.

        Args:
            spaces: The spaces of all objects of the scene. This one may be among them.
        """
        obstacle = self._obstacle
        for neighbor in (space._obstacle for space in spaces if space is not self):
            gap = np.maximum(neighbor.lower - obstacle.upper, obstacle.lower - neighbor.upper).max()
            if gap < self.diameter:
                # A can in a bowl, or a chair under a table, intrudes into its neighbor's hull.
                depths = compute_hull_depth(self.points, neighbor.hull)
                is_inside = depths > THRESHOLDS.intrusion_min_depth * self._tolerance
                intrudes = bool(np.mean(is_inside) > THRESHOLDS.negligible_fraction)
                self._neighbors.append((neighbor, intrudes))

    def compute_heights(self, points: np.ndarray) -> np.ndarray:
        """Compute heights above the surface that the object rests on.

        Args:
            points: ``(M, 3)``.

        Returns:
            ``(M,)``, infinite if the scene has no support.
        """
        if self._object.support is None:
            return np.full(len(points), np.inf)
        return self._object.support.compute_heights(points) - (self._object.base_height or 0)

    def compute_clearance(self, points: np.ndarray, use_visibility: bool = True) -> np.ndarray:
        """Approximate the signed distance from the space that the object cannot occupy.

        Args:
            points: ``(M, 3)``.
            use_visibility: Whether to exclude the space that the sensor observed to be empty.

        Returns:
            ``(M,)``, negative outside the free space, and at most ``diameter``.
        """
        points = points.astype(np.float32)
        context = self._context
        clearance = np.minimum(self.compute_heights(points), self.diameter)
        for wall in self._walls:
            clearance = np.minimum(clearance, wall.plane.compute_heights(points))
        if context.range_image is not None and use_visibility:
            exposure = context.range_image.compute_clearance(points)
            clearance = np.minimum(clearance, self._tolerance - exposure)
        box = self._object.tight_box
        if box is not None:
            offsets = np.abs((context.frame.leave(points) - box.centre) @ box.rotation).T
            depths = (THRESHOLDS.box_half_extent * box.size[:, None] - offsets).min(0)
            clearance = np.minimum(clearance, depths / context.frame.size)
        elif context.lidar_height:  # beams that reach the sky leave no measurement
            max_z = (
                self._obstacle.upper[2] + THRESHOLDS.lidar_max_extra_height * context.lidar_height
            )
            clearance = np.minimum(clearance, max_z - points[:, 2])
        self._limit_by_neighbors(points, clearance)
        return clearance

    def _limit_by_neighbors(self, points: np.ndarray, clearance: np.ndarray) -> None:
        """Lower ``clearance``, ``(M,)``, in place where ``points`` are near or in a neighbor."""
        coordinates = np.ascontiguousarray(points.T)
        for neighbor, intrudes in self._neighbors:
            lower = neighbor.lower[:, None] - self._tolerance
            upper = neighbor.upper[:, None] + self._tolerance
            nearby = np.flatnonzero(((coordinates > lower) & (coordinates < upper)).all(0))
            if not len(nearby):
                continue
            distances = -compute_hull_depth(points[nearby], neighbor.hull)
            if intrudes:  # the object keeps the part of the hull that is nearer to itself
                to_neighbor, _ = find_nearest(points[nearby], neighbor.points)
                to_object, _ = find_nearest(points[nearby], self.points)
                margins = to_neighbor - THRESHOLDS.intrusion_distance_ratio * to_object
                distances = np.maximum(distances, margins)
            clearance[nearby] = np.minimum(clearance[nearby], distances)

    def snap_to_support(self, points: np.ndarray) -> np.ndarray:
        """Move a completed shape's lowest points onto the surface that the object rests on.

        Points below that surface are lifted. If the shape ends above it, its lowest part is
        stretched down as far as the space is free.

        Args:
            points: The completed shape, ``(M, 3)``.

        Returns:
            The adjusted points, ``(M, 3)``.
        """
        if self._object.support is None:
            return points
        heights = self.compute_heights(points)
        min_height = THRESHOLDS.snap_min_height * self._tolerance
        points = points.copy()
        points[:, 2] += (min_height - heights).clip(0)
        if self._object.base_height is None:
            return points
        gap = np.quantile(heights, THRESHOLDS.snap_bottom_quantile)
        if gap > self._tolerance:
            # Map the heights [gap, pivot] linearly to [0, pivot].
            lowest_measured = self.compute_heights(self.points).min()
            pivot = max(lowest_measured, gap + THRESHOLDS.snap_min_stretched_height * self.diameter)
            lower = np.flatnonzero(heights < pivot)
            new_heights = ((heights[lower] - gap) * pivot / (pivot - gap)).clip(min_height)
            stretched = points[lower] - (heights[lower] - new_heights)[:, None] * (0, 0, 1)
            is_free = self.compute_clearance(stretched) > -min_height
            points[lower[is_free]] = stretched[is_free]
        return points
