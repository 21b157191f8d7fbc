"""A sample of a scene with its dominant planes, and the measurements of those planes.

Lengths are in scene radii: the median distance of the scene's points from their center.
"""

from typing import NamedTuple

import numpy as np

from pointmend.geometry.boxes import compute_hull_depth, compute_hull_planes
from pointmend.geometry.neighbors import find_k_nearest, label_connected_components
from pointmend.geometry.normals import fit_local_planes
from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.scene.geometry.planes import Plane, find_planes
from pointmend.inference.scene.geometry.visibility import RangeImage
from pointmend.inference.scene.thresholds import THRESHOLDS

_SAMPLE_COUNT = 6000
_NEIGHBOR_COUNT = 12
_MAX_OUTLINE_POINTS = 512


class PlanarRegion(NamedTuple):
    """One side of a dominant plane.

    Attributes:
        plane: The plane. Its normal selects the side.
        inliers: Indices into ``PlaneSample.points``.
    """

    plane: Plane
    inliers: np.ndarray


class PlaneSample:
    """A few thousand points of a scene, and the dominant planes among them.

    Args:
        shuffled_points: A sample of the scene in random order, ``(N, 3)``. A prefix is used.

    Attributes:
        points: ``(P, 3)``.
        normals: Unit normals of arbitrary sign, ``(P, 3)``.
        radii: Radius of each point's neighborhood, ``(P,)``.
        tolerances: Distance from a plane that each point's local noise explains, ``(P,)``.
        regions: The dominant planes.
    """

    def __init__(self, shuffled_points: np.ndarray) -> None:
        self.points = shuffled_points[:_SAMPLE_COUNT]
        self._distances, self._neighbors = find_k_nearest(
            self.points, self.points, _NEIGHBOR_COUNT + 1
        )
        self.radii = self._distances[:, -1]
        _, self.normals, _, deviations = fit_local_planes(self.points, self._neighbors)
        # The lower tercile of a neighborhood ignores the deviations that edges cause.
        noise = np.sort(deviations[self._neighbors], axis=1)[:, self._neighbors.shape[1] // 3]
        tolerances = np.clip(
            THRESHOLDS.plane_noise_factor * noise, *THRESHOLDS.plane_tolerance_range
        )
        self.tolerances = tolerances.astype(np.float32)
        planes = find_planes(self.points, self.normals, self.tolerances)
        self.regions = [PlanarRegion(plane, inliers) for plane, inliers in planes]

    def get_inlier_fraction(self, region: PlanarRegion) -> float:
        """Return the fraction of the points that lie on a region.

        Args:
            region: One of ``regions``.

        Returns:
            A value in [0, 1].
        """
        return len(region.inliers) / len(self.points)

    def compute_area(self, selection: np.ndarray) -> float:
        """Estimate the area that some points stand for.

        Args:
            selection: Indices into ``points``, or a mask, ``(P,)``.

        Returns:
            The area in squared scene radii.
        """
        return float(np.pi / _NEIGHBOR_COUNT * np.sum(self.radii[selection] ** 2))

    def compute_coverage(self, selection: np.ndarray) -> float:
        """Compute the share of some points by count, or by area if they are sampled sparsely.

        Args:
            selection: Indices into ``points``, or a mask, ``(P,)``.

        Returns:
            The larger of the two fractions.
        """
        areas = self.radii**2
        selected = areas[selection]
        return max(len(selected) / len(areas), float(selected.sum() / (areas.sum() + 1e-30)))

    def get_tolerance(self, region: PlanarRegion) -> float:
        """Return the median tolerance of a region's inliers.

        Args:
            region: One of ``regions``.

        Returns:
            A distance in scene radii.
        """
        return float(np.median(self.tolerances[region.inliers]))

    def is_on_large_plane(self, point: np.ndarray) -> bool:
        """Test whether a point lies on a plane that holds much of the scene.

        Args:
            point: ``(3,)``, in the frame of ``points``.

        Returns:
            Whether any such plane is within its tolerance of the point.
        """
        return any(
            self.get_inlier_fraction(region) > THRESHOLDS.large_plane_min_fraction
            and abs(region.plane.compute_heights(point))
            < THRESHOLDS.plane_inlier_distance * self.get_tolerance(region)
            for region in self.regions
        )

    def is_cropped(self, region: PlanarRegion, camera_image: RangeImage | None) -> bool:
        """Test whether a region reaches the border of a depth image, so that it is no whole object.

        Args:
            region: The region.
            camera_image: The observation of a depth frame, or None for any other scene.

        Returns:
            Whether half a side of the region lies on the border.
        """
        if camera_image is None:
            return False
        margin = float(np.median(self.radii[region.inliers]))
        on_border = camera_image.is_near_border(self.points[region.inliers], margin)
        return bool(on_border.sum() > len(region.inliers) ** 0.5 / 2)

    def select_largest_patch(self, region: PlanarRegion) -> PlanarRegion:
        """Drop the inliers that only happen to lie in the plane of a region.

        Args:
            region: One of ``regions``.

        Returns:
            The region with its largest connected set of inliers.
        """
        is_inlier = np.zeros(len(self.points), bool)
        is_inlier[region.inliers] = True
        is_edge = is_inlier[:, None] & is_inlier[self._neighbors]
        components = label_connected_components(
            len(self.points), is_edge.nonzero()[0], self._neighbors[is_edge]
        )[region.inliers]
        is_largest = components == np.bincount(components).argmax()
        return region._replace(inliers=region.inliers[is_largest])

    def resample_by_area(self, region: PlanarRegion) -> PlanarRegion:
        """Repeat or drop the inliers of a region, so that each stands for the same area.

        Args:
            region: The region.

        Returns:
            The region with as many inliers, which may repeat.
        """
        cumulative_areas = np.cumsum(self.radii[region.inliers] ** 2, dtype=float)
        positions = np.linspace(0, cumulative_areas[-1], len(region.inliers))
        return region._replace(inliers=region.inliers[cumulative_areas.searchsorted(positions)])

    def apply_rotation(self, rotation: np.ndarray) -> None:
        """Rotate the points and the planes in place.

        Args:
            rotation: ``(3, 3)``, multiplied from the right.
        """
        self.points = self.points @ rotation.astype(self.points.dtype)
        self.normals = self.normals @ rotation.astype(self.normals.dtype)
        self.regions = [
            PlanarRegion(Plane(plane.normal @ rotation, plane.offset), inliers)
            for plane, inliers in self.regions
        ]

    def compute_outline_depths(self, region: PlanarRegion) -> np.ndarray:
        """Compute how far each point's projection lies inside the convex outline of a region.

        Args:
            region: The region onto whose plane the points are projected.

        Returns:
            ``(P,)``, negative outside.
        """
        tangents = np.linalg.svd(region.plane.normal[None]).Vh[1:]
        projected = self.points @ tangents.T
        outline = compute_hull_planes(
            subsample_evenly(projected[region.inliers], _MAX_OUTLINE_POINTS), 1e-4
        )
        return compute_hull_depth(projected, outline)

    def compute_below_ratio(self, region: PlanarRegion, margin: float = 0) -> float:
        """Count the points below a region, relative to its inlier count.

        Args:
            region: The region, with its normal pointing up.
            margin: Distance by which the region's outline is expanded.

        Returns:
            The number of points below the region for each point on it.
        """
        min_depths = np.maximum(
            THRESHOLDS.plane_separation * self.tolerances, THRESHOLDS.below_min_depth
        )
        is_below = region.plane.compute_heights(self.points) < -min_depths
        is_inside = self.compute_outline_depths(region) > -margin
        return np.count_nonzero(is_below & is_inside) / len(region.inliers)

    def compute_load_score(self, region: PlanarRegion) -> float:
        """Score the objects that stand on a region, inside its outline.

        Args:
            region: The region, with its normal pointing up.

        Returns:
            The sum over the objects of the square root of their fraction of the points, which
            grows with both their number and their size.
        """
        point_count = len(self.points)
        heights = region.plane.compute_heights(self.points)
        is_foreground = heights > THRESHOLDS.load_min_relative_height * self.tolerances
        for other in self.regions:  # a wall would connect all objects that touch it
            if self._is_bounding_plane(other):
                distances = np.abs(other.plane.compute_heights(self.points))
                is_foreground &= distances > THRESHOLDS.plane_inlier_distance * self.tolerances
        is_edge = is_foreground[:, None] & is_foreground[self._neighbors]
        is_edge &= self._distances < THRESHOLDS.load_max_edge_length * self.radii[self._neighbors]
        components = label_connected_components(
            point_count, is_edge.nonzero()[0], self._neighbors[is_edge]
        )

        is_over = is_foreground & (self.compute_outline_depths(region) > -self.radii)
        sizes = np.bincount(
            components, is_over & (heights > THRESHOLDS.load_min_height), point_count
        )
        is_contact = is_over & (
            heights < THRESHOLDS.plane_inlier_distance * self.tolerances + self.radii
        )
        fractions = sizes[np.unique(components[is_contact])] / point_count
        return float(np.sqrt(fractions[fractions > THRESHOLDS.load_min_fraction]).sum())

    def _is_bounding_plane(self, region: PlanarRegion) -> bool:
        """Test whether a region is large and has nearly the entire scene on one side."""
        if self.get_inlier_fraction(region) <= THRESHOLDS.negligible_fraction:
            return False
        heights = region.plane.compute_heights(self.points[::8])
        overhang = np.abs(np.quantile(heights, THRESHOLDS.extent_quantiles)).min()
        return bool(overhang < THRESHOLDS.plane_separation * self.get_tolerance(region))
