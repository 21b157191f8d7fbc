"""The thresholds of outlier detection."""

from dataclasses import dataclass

DENSE_SCAN_POINT_COUNT = 4096


@dataclass(frozen=True)
class OutlierThresholds:
    """Thresholds of ``geometry.outliers``, grouped by the step that uses them.

    The *spacing* is the median distance to the ``spacing_neighbor``-th neighbor. Gaps and radii
    are fractions of the object's box diagonal unless a unit is given. A component's *area* is its
    fraction of the scanned surface. ``s1 >= s2 >= s3`` are singular values of centered points.
    """

    # The scan.
    min_point_count: int = 8  # fewer points have no spacing to compare with
    dense_point_count: int = DENSE_SCAN_POINT_COUNT  # from here on, any real part has many points
    vicinity_radius: float = 1.2  # points beyond it say nothing about the noise near the object
    max_coordinate: float = 1e6  # in median radii; keeps squares finite

    # Connected components.
    neighbor_count: int = 6
    spacing_neighbor: int = 4
    max_link_spacings: float = 1.5
    # In median radii. In a scan of a few dozen points, longer links would span the object's radius.
    max_link_length: float = 0.25
    full_area_gain: float = 1.3  # a point has full area from a local spacing of spacing / this
    min_area_spacing: float = 1e-3  # in spacings; the floor for points in a tight cluster
    min_component_size: int = 3  # two outliers can meet by chance

    # The lower bound on the object's size, from quantiles of the distance to the median point.
    outer_radius_quantile: float = 0.85
    size_per_outer_radius: float = 2
    size_per_median_radius: float = 8

    # Regular points: sparse points in an even row, or on a sheet.
    max_regular_gap: float = 0.2  # to the nearest neighbor
    max_row_error: float = 0.15  # relative to the distance to the neighbor
    max_sheet_spacing_ratio: float = 2.5  # to that of the neighbors
    max_sheet_thickness: float = 0.08  # s3 / s2

    # Thin components, such as a leg far behind the rest.
    min_thin_area: float = 0.025
    max_thin_area: float = 0.5
    min_thin_size: int = 12
    max_flat_thickness: float = 0.3  # s3 / s2
    min_flat_fraction: float = 0.5
    thin_gap_gain: float = 2.2

    # Region growing. An area a may cross a gap of min(cap, sqrt_gain * √a) + square_gain * a².
    area_gap_cap: float = 0.4
    area_gap_sqrt_gain: float = 2
    area_gap_square_gain: float = 20
    point_gap: float = 0.025  # any point may cross it
    regular_point_gap: float = 0.036
    local_spacing_gain: float = 1.25  # on the spacing at the nearest inlier
    max_local_spacing_gap: float = 0.1
    spacing_gap_gain: float = 2
    max_spacing_gap: float = 0.12  # a wider gap is never explained by the spacing alone

    # Sparse surfaces: groups of the remaining points.
    group_neighbor_count: int = 48  # enough to span two scan lines of a lidar
    max_group_link: float = 0.2
    min_group_size: int = 5
    min_dense_group_percent: float = 1  # of a dense scan's points
    min_structured_fraction: float = 0.6
    bulk_fraction: float = 0.14  # so many of a scan's points in one group are not noise
    min_group_gap: float = 0.15  # that a group of a sparse scan may cross
    min_scan_line_size: int = 8
    min_scan_line_count: int = 3  # the lines that show a surface
    scan_line_gap: float = 0.25
    dense_group_gap: float = 0.05

    # A tail: one long band that leads away from the object.
    max_tail_break: float = 0.25  # relative to its length
    max_tail_gap: float = 0.2
    max_tail_width: float = 0.3  # s2 / s1

    # Sparse inliers, such as a few points on a far leg or wheel.
    sparse_gap_sqrt_gain: float = 10  # on the square root of the area
    isolation_spacings: float = 2.5  # to the nearest neighbor of an isolated point
    min_isolation_gap: float = 0.04
    max_isolated_gap: float = 0.3
    max_isolated_radius: float = 0.55
    max_sparse_gap: float = 0.5
    max_sparse_radius: float = 0.7
    noisy_isolated_count: int = 3  # so many isolated points rule out single inliers
    very_noisy_isolated_count: int = 9  # and so many rule out small components too
    min_single_gap: float = 0.15  # closer single points tell the network nothing new
    min_candidates_per_outlier: int = 3

    # False outliers, which lie on the completed shape.
    max_shape_distance: float = 0.04
    min_on_shape_fraction: float = 0.7
    min_recovered_gap: float = 0.05
