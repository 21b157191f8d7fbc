"""Outlier detection in a scan of one object.

The scan is split into connected components, whose points are linked at about the scan's spacing.
The inliers grow from the largest component: the more surface a component shows, the wider the gap
that it may lie across. A sparse scan then recovers small groups on far legs and wheels, unless many
isolated points indicate that such groups are noise too. ``OutlierThresholds`` defines the terms.
"""

import numpy as np

from pointmend.geometry.frames import compute_box_frame
from pointmend.geometry.neighbors import find_k_nearest, find_nearest, label_connected_components
from pointmend.geometry.outlier_thresholds import DENSE_SCAN_POINT_COUNT, OutlierThresholds

__all__ = ["DENSE_SCAN_POINT_COUNT", "OutlierThresholds", "find_false_outliers", "find_outliers"]

_DEFAULT_THRESHOLDS = OutlierThresholds()


def find_outliers(
    points: np.ndarray, thresholds: OutlierThresholds = _DEFAULT_THRESHOLDS
) -> np.ndarray:
    """Find the points that do not belong to the scanned object.

    Args:
        points: Distinct and finite, ``(N, 3)``, in any units and with any offset. Subsample a scan
            of more than ``DENSE_SCAN_POINT_COUNT`` points at random first.
        thresholds: The detector's parameters.

    Returns:
        True for outliers, ``(N,)``.
    """
    is_outlier = ~_find_inliers(points, thresholds)
    if is_outlier.any():
        # Distant outliers affect the spacing and the areas, so nearby ones are classified again.
        normalized = compute_box_frame(points[~is_outlier]).enter(points)
        normalized = normalized.clip(-thresholds.max_coordinate, thresholds.max_coordinate)
        is_nearby = np.linalg.norm(normalized, axis=1) < thresholds.vicinity_radius
        if not is_nearby.all() and is_outlier[is_nearby].any():
            is_outlier[is_nearby] = ~_find_inliers(points[is_nearby], thresholds)
    return is_outlier


def find_false_outliers(
    outliers: np.ndarray,
    inliers: np.ndarray,
    completed: np.ndarray,
    thresholds: OutlierThresholds = _DEFAULT_THRESHOLDS,
) -> np.ndarray:
    """Find the outliers that lie on the shape that was completed from the inliers alone.

    None is recovered if most nearby outliers miss the shape, as a match is then due to chance, or
    if all matches are next to the inliers, as they would not change the completion.

    Args:
        outliers: ``(S, 3)``, in a frame in which the shape is centered and has a size of 1.
        inliers: ``(N, 3)``, in the same frame.
        completed: ``(M, 3)``, in the same frame.
        thresholds: The detector's parameters.

    Returns:
        True for the outliers that belong to the object, ``(S,)``.
    """
    is_nearby = np.linalg.norm(outliers, axis=1) < thresholds.vicinity_radius
    shape_distances, _ = find_nearest(outliers[is_nearby], completed)
    is_on_shape = is_nearby.copy()
    is_on_shape[is_nearby] = shape_distances < thresholds.max_shape_distance
    if is_on_shape.sum() >= thresholds.min_on_shape_fraction * is_nearby.sum():
        gaps, _ = find_nearest(outliers[is_on_shape], inliers)
        if gaps.max(initial=0) > thresholds.min_recovered_gap:
            return is_on_shape
    return np.zeros(len(outliers), bool)


def _find_inliers(points: np.ndarray, thresholds: OutlierThresholds) -> np.ndarray:
    """Classify ``points``, ``(N, 3)``, in one pass. The result is true for inliers, ``(N,)``."""
    if len(points) < thresholds.min_point_count:
        return np.ones(len(points), bool)
    centered = points.astype(np.float64) - np.median(points, axis=0)
    scaled = centered / np.median(np.abs(centered).max(1))
    graph = _ScanGraph(
        scaled.clip(-thresholds.max_coordinate, thresholds.max_coordinate), thresholds
    )

    is_inlier = graph.grow_region(graph.labels == graph.labels[graph.component_areas.argmax()])
    while not is_inlier.all():
        is_on_sparse_surface = graph.find_sparse_surfaces(is_inlier)
        if not is_on_sparse_surface.any():
            break
        is_inlier = graph.grow_region(is_inlier | is_on_sparse_surface)
    if not graph.is_dense and not is_inlier.all():
        if graph.has_tail(is_inlier):
            return np.ones(len(points), bool)
        is_inlier[~is_inlier] = graph.find_sparse_inliers(is_inlier)
    return is_inlier


def _sum_by_label(labels: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
    """Return the sum of ``values``, or the count, over each entry's label: ``(N,)``."""
    return np.bincount(labels, values)[labels]


class _ScanGraph:
    """The neighbor graph of a scan, and the rules that classify its components.

    Every array has one row for each point, as has each ``is_inlier`` mask that the methods take.

    Attributes:
        labels: The point's connected component.
        component_sizes: The number of points in that component.
        component_areas: That component's fraction of the scanned surface.
        is_regular: Whether a sparse point is in an even row or on a sheet.
        is_thin: Whether the component is a sizable sheet, which may be a distant leg.
    """

    def __init__(self, points: np.ndarray, thresholds: OutlierThresholds) -> None:
        self.points = points
        self.thresholds = thresholds
        self.is_dense = len(points) >= thresholds.dense_point_count
        # Column 0 is the point itself.
        self.distances, self.neighbors = find_k_nearest(
            points, points, thresholds.neighbor_count + 1
        )
        self.local_spacings = self.distances[:, thresholds.spacing_neighbor]
        self.spacing = max(float(np.median(self.local_spacings)), 1e-9)

        link_length = np.clip(
            thresholds.max_link_length, self.spacing, thresholds.max_link_spacings * self.spacing
        )
        is_linked = self.distances <= link_length
        self.labels = label_connected_components(
            len(points), is_linked.nonzero()[0], self.neighbors[is_linked]
        )
        # A tight cluster has many points, but shows little surface.
        relative_spacings = thresholds.full_area_gain * self.local_spacings / self.spacing
        point_areas = relative_spacings.clip(thresholds.min_area_spacing, 1) ** 2
        self.component_sizes = _sum_by_label(self.labels)
        self.component_areas = _sum_by_label(self.labels, point_areas / point_areas.sum())

        self.min_object_size = self._estimate_min_object_size(is_linked[:, 1], point_areas)
        self.is_regular = self._find_regular_points(has_two_links=is_linked[:, 2])
        self.is_thin = self._find_thin_components()

    def _estimate_min_object_size(self, has_link: np.ndarray, point_areas: np.ndarray) -> float:
        """Bound the object's size from below: the largest component may be only a lamp's shade."""
        median_radius, outer_radius = np.quantile(
            np.linalg.norm(self.points[has_link], axis=1),
            (0.5, self.thresholds.outer_radius_quantile),
            weights=point_areas[has_link],
            method="inverted_cdf",
        )
        return min(
            self.thresholds.size_per_outer_radius * outer_radius,
            self.thresholds.size_per_median_radius * median_radius,
        )

    def _compute_object_size(self, is_inlier: np.ndarray) -> float:
        """Return the inliers' box diagonal, or the lower bound if that is larger."""
        return max(self.min_object_size, float(compute_box_frame(self.points[is_inlier]).size))

    def _compute_singular_values(self, mask: np.ndarray) -> np.ndarray:
        """Return the descending singular values of the masked points' neighborhoods, ``(C, 3)``."""
        neighborhoods = self.points[self.neighbors[mask]]
        return np.linalg.svdvals(neighborhoods - neighborhoods.mean(1, keepdims=True))

    def _compute_allowed_gaps(self, areas: np.ndarray) -> np.ndarray:
        """Return the gaps across which these fractions of a scan still belong to the object."""
        thresholds = self.thresholds
        gaps = np.minimum(thresholds.area_gap_cap, thresholds.area_gap_sqrt_gain * areas**0.5)
        return gaps + thresholds.area_gap_square_gain * areas**2

    def _find_regular_points(self, has_two_links: np.ndarray) -> np.ndarray:
        """Find sparse points in an even row or on a sheet: a thin rod, or a grazing surface."""
        thresholds = self.thresholds
        max_gap = thresholds.max_regular_gap * self.min_object_size
        is_sparse = ~has_two_links & (self.distances[:, 1] < max_gap)
        neighbors = self.neighbors[is_sparse, 1:]
        distances = self.distances[is_sparse]

        offsets = self.points[neighbors] - self.points[is_sparse, None]
        first = offsets[:, :, None]
        second = offsets[:, None, :]
        middle_errors = np.linalg.norm(first + second, axis=-1)  # between two neighbors
        end_errors = np.linalg.norm(2 * first - second, axis=-1)  # at the end of a row of three
        max_errors = thresholds.max_row_error * distances[:, 1:, None]
        is_in_row = (np.minimum(middle_errors, end_errors) < max_errors).any((1, 2))

        _, middle, smallest = self._compute_singular_values(is_sparse).T
        neighbor_spacings = np.median(self.distances[neighbors, 2], axis=1)
        is_on_sheet = distances[:, 2] < thresholds.max_sheet_spacing_ratio * neighbor_spacings
        is_on_sheet &= smallest < thresholds.max_sheet_thickness * middle

        is_regular = np.zeros(len(self.points), bool)
        is_regular[is_sparse] = is_in_row | is_on_sheet
        return is_regular & is_regular[self.neighbors[:, 1:]].any(1)  # one alone fits by chance

    def _find_thin_components(self) -> np.ndarray:
        """Find a sparse scan's sizable components that are mostly flat, unlike noise."""
        thresholds = self.thresholds
        if self.is_dense:
            return np.zeros(len(self.points), bool)
        is_candidate = (
            (self.component_areas > thresholds.min_thin_area)
            & (self.component_areas < thresholds.max_thin_area)
            & (self.component_sizes >= thresholds.min_thin_size)
        )
        _, middle, smallest = self._compute_singular_values(is_candidate).T
        is_flat = np.zeros(len(self.points), bool)
        is_flat[is_candidate] = smallest < thresholds.max_flat_thickness * middle
        flat_counts = _sum_by_label(self.labels, is_flat)
        return flat_counts > thresholds.min_flat_fraction * self.component_sizes

    def grow_region(self, is_inlier: np.ndarray) -> np.ndarray:
        """Repeatedly add to ``is_inlier`` the components that lie within their allowed gaps."""
        thresholds = self.thresholds
        area_gaps = self._compute_allowed_gaps(self.component_areas)
        area_gaps *= np.where(self.is_thin, thresholds.thin_gap_gain, 1)
        area_gaps *= self.component_sizes >= thresholds.min_component_size
        point_gaps = np.where(self.is_regular, thresholds.regular_point_gap, thresholds.point_gap)
        allowed_gaps = np.maximum(area_gaps, point_gaps)

        gaps = np.full(len(is_inlier), np.inf)
        is_new = is_inlier
        while is_new.any() and not is_inlier.all():
            size = self._compute_object_size(is_inlier)
            remaining = np.flatnonzero(~is_inlier)
            distances, indices = find_nearest(self.points[remaining], self.points[is_new])
            gaps[remaining] = np.minimum(gaps[remaining], distances)
            # A surface that curves away from the sensor becomes sparser gradually.
            is_continuation = distances < np.minimum(
                thresholds.local_spacing_gain * self.local_spacings[is_new][indices],
                thresholds.max_local_spacing_gap * size,
            )
            spacing_gap = min(
                thresholds.spacing_gap_gain * self.spacing, thresholds.max_spacing_gap * size
            )
            is_within_gap = gaps <= np.maximum(allowed_gaps * size, spacing_gap)
            reached = remaining[is_continuation | is_within_gap[remaining]]
            is_new = np.isin(self.labels, self.labels[reached])
            is_inlier = is_inlier | is_new
        return is_inlier

    def find_sparse_surfaces(self, is_inlier: np.ndarray) -> np.ndarray:
        """Find nearby groups that are too sparse to be components, but too regular to be noise."""
        thresholds = self.thresholds
        size = self._compute_object_size(is_inlier)
        remaining = self.points[~is_inlier]
        distances, neighbors = find_k_nearest(remaining, remaining, thresholds.group_neighbor_count)
        is_linked = distances < thresholds.max_group_link * size
        groups = label_connected_components(
            len(remaining), is_linked.nonzero()[0], neighbors[is_linked]
        )
        group_sizes = _sum_by_label(groups)
        group_fractions = group_sizes / len(self.points)
        component_sizes = self.component_sizes[~is_inlier]

        is_in_component = component_sizes >= thresholds.min_component_size
        min_structured_count: float = thresholds.min_group_size
        if self.is_dense:
            # A small component is a sliver of the background, unless it is one of several lines.
            is_line = component_sizes >= thresholds.min_scan_line_size
            line_counts = _sum_by_label(groups, is_line / component_sizes).round()
            has_lines = line_counts >= thresholds.min_scan_line_count
            is_in_component &= has_lines
            allowed_gaps = np.where(has_lines, thresholds.scan_line_gap, thresholds.dense_group_gap)
            min_structured_count = len(self.points) * thresholds.min_dense_group_percent / 100
        else:
            allowed_gaps = self._compute_allowed_gaps(group_fractions).clip(
                thresholds.min_group_gap
            )

        structured_counts = _sum_by_label(groups, self.is_regular[~is_inlier] | is_in_component)
        is_structured = structured_counts >= np.maximum(
            min_structured_count, thresholds.min_structured_fraction * group_sizes
        )
        is_bulk = group_fractions >= thresholds.bulk_fraction
        is_bulk &= group_sizes >= thresholds.min_group_size
        gaps, _ = find_nearest(remaining, self.points[is_inlier])
        is_nearby = np.isin(groups, groups[gaps < allowed_gaps * size])
        is_on_surface = np.zeros(len(self.points), bool)
        is_on_surface[~is_inlier] = is_nearby & (is_structured | is_bulk)
        return is_on_surface

    def has_tail(self, is_inlier: np.ndarray) -> bool:
        """Test whether the rest is one long band, like the side of a car seen from the front."""
        thresholds = self.thresholds
        remaining = self.points[~is_inlier]
        min_count = max(thresholds.bulk_fraction * len(self.points), thresholds.min_point_count)
        if len(remaining) < min_count:
            return False
        _, singular_values, axes = np.linalg.svd(remaining - remaining.mean(0), full_matrices=False)
        is_narrow = singular_values[1] < thresholds.max_tail_width * singular_values[0]
        positions = np.sort(remaining @ axes[0])
        is_unbroken = np.diff(positions).max() < thresholds.max_tail_break * np.ptp(positions)
        gaps, _ = find_nearest(remaining, self.points[is_inlier])
        is_attached = gaps.min() < thresholds.max_tail_gap * self._compute_object_size(is_inlier)
        return bool(is_narrow and is_unbroken and is_attached)

    def find_sparse_inliers(self, is_inlier: np.ndarray) -> np.ndarray:
        """Find which of the R remaining points may lie on the object's far side: ``(R,)``."""
        thresholds = self.thresholds
        size = self._compute_object_size(is_inlier)
        is_remaining = ~is_inlier
        inliers = self.points[is_inlier]
        remaining = self.points[is_remaining]
        gaps = find_nearest(remaining, inliers)[0] / size
        radii = np.linalg.norm(remaining - compute_box_frame(inliers).centre, axis=1) / size
        is_nearby = radii < thresholds.vicinity_radius
        is_regular = self.is_regular[is_remaining]

        isolation_gap = np.clip(
            thresholds.isolation_spacings * self.spacing / size,
            thresholds.min_isolation_gap,
            thresholds.max_spacing_gap,
        )
        is_isolated = (self.distances[is_remaining, 1] > isolation_gap * size) & ~is_regular
        area_gaps = thresholds.sparse_gap_sqrt_gain * self.component_areas[is_remaining] ** 0.5
        is_candidate = np.where(
            is_isolated,
            (gaps < np.minimum(thresholds.max_isolated_gap, area_gaps))
            & (radii < thresholds.max_isolated_radius),
            (gaps < thresholds.max_sparse_gap)
            & (is_regular | (gaps < area_gaps))
            & (radii < thresholds.max_sparse_radius),
        )

        # Single points count only where they far outnumber the nearby components of clear outliers.
        outlier_count = len(np.unique(self.labels[is_remaining][~is_candidate & is_nearby]))
        has_few_outliers = (
            np.count_nonzero(is_candidate) > thresholds.min_candidates_per_outlier * outlier_count
        )
        isolated_point_count = np.count_nonzero(is_isolated & is_nearby)
        is_accepted = np.zeros(len(remaining), bool)
        if isolated_point_count < thresholds.very_noisy_isolated_count:
            is_accepted |= self.component_sizes[is_remaining] >= thresholds.min_component_size
        if isolated_point_count < thresholds.noisy_isolated_count:
            is_accepted |= is_regular | ((gaps > thresholds.min_single_gap) & has_few_outliers)
        return is_candidate & is_accepted
