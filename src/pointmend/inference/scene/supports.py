"""The surfaces that objects stand on: floors, tabletops and roads. Lengths are in scene radii."""

import numpy as np

from pointmend.geometry.boxes import compute_hull_depth, compute_hull_planes
from pointmend.inference.scene.geometry.ground import GroundSurface
from pointmend.inference.scene.geometry.visibility import RangeImage
from pointmend.inference.scene.plane_sample import PlanarRegion, PlaneSample
from pointmend.inference.scene.thresholds import THRESHOLDS

_COMMON_UP_AXES = np.array([[0.0, 0, 1], [0, 1, 0]])


def find_main_support(
    sample: PlaneSample,
    viewpoint: np.ndarray | None,
    up: np.ndarray | None,
    is_estimated: bool,
) -> PlanarRegion | None:
    """Find the plane that the scene stands on.

    Args:
        sample: The scene's dominant planes.
        viewpoint: Position of the sensor, ``(3,)``, if known.
        up: The approximate up direction, ``(3,)``, if known.
        is_estimated: Whether ``up`` is the result of ``estimate_camera_up``, and not an axis.

    Returns:
        The support, with its normal pointing up, or None if no plane qualifies.
    """
    best_score = 0.0
    best_region = None
    regions = sorted(sample.regions, key=sample.get_inlier_fraction, reverse=True)
    if not is_estimated:  # otherwise the direction leaves few candidates
        regions = regions[: THRESHOLDS.support_candidate_count]
    base_load = THRESHOLDS.frame_base_load if is_estimated else THRESHOLDS.support_base_load
    for region in regions:
        fraction = sample.get_inlier_fraction(region)
        coverage = sample.compute_coverage(region.inliers)
        for plane in (region.plane, region.plane.flip_normal()):
            prior = _compute_up_prior(plane.normal, up, is_estimated)
            if not prior or (viewpoint is not None and plane.compute_heights(viewpoint) < 0):
                continue
            if viewpoint is None and coverage < _get_min_support_fraction(plane.normal, up, prior):
                continue
            side = PlanarRegion(plane, region.inliers)
            below_ratio = sample.compute_below_ratio(side)
            if viewpoint is None and below_ratio > THRESHOLDS.support_max_below_ratio:
                continue
            load = sample.compute_load_score(side) / (
                1 + THRESHOLDS.support_below_penalty * below_ratio
            )
            score = prior * fraction**0.5 * (load + base_load)
            if viewpoint is None:
                score *= _compute_flatness_prior(sample.points, plane.normal)
            if score > best_score:
                best_score = score
                best_region = side
    return best_region


def _compute_up_prior(normal: np.ndarray, up: np.ndarray | None, is_estimated: bool) -> float:
    """Rate from 0 to 1 how plausible it is that ``normal``, ``(3,)``, points up."""
    if up is None:
        is_common = (_COMMON_UP_AXES @ normal).max() > THRESHOLDS.parallel_min_cosine
        return 1 if is_common else THRESHOLDS.uncommon_up_prior
    cosine = float(up @ normal)
    if cosine <= THRESHOLDS.similar_min_cosine:
        return 0
    return cosine**THRESHOLDS.alignment_exponent if is_estimated else 1


def _compute_flatness_prior(points: np.ndarray, normal: np.ndarray) -> float:
    """Rate ``normal``, ``(3,)``, from 0 to 1, given that a scene is wider than it is high."""
    axes = np.linalg.svd(normal[None]).Vh
    covariance = np.cov(points @ axes.T, rowvar=False)
    width_variance = max(np.linalg.eigvalsh(covariance[1:, 1:])[0], 0)
    return min(1.0, float(width_variance / (covariance[0, 0] + 1e-30)))


def _get_min_support_fraction(normal: np.ndarray, up: np.ndarray | None, prior: float) -> float:
    """Return the inlier fraction that a support needs in a scene without a viewpoint."""
    if prior == 1:
        return THRESHOLDS.negligible_fraction
    if up is None and (_COMMON_UP_AXES @ normal).min() < -THRESHOLDS.parallel_min_cosine:
        return THRESHOLDS.inverted_support_min_fraction
    return THRESHOLDS.substantial_fraction


def find_supports(
    sample: PlaneSample,
    points: np.ndarray,
    main_support: PlanarRegion,
    max_slope: float,
    camera_image: RangeImage | None,
) -> list[GroundSurface]:
    """Fit the main support, a floor below it, and tables that fill much of the scene.

    Args:
        sample: The scene's dominant planes, with z up.
        points: A denser sample of the scene, ``(N, 3)``.
        main_support: The result of ``find_main_support``, with its normal along z.
        max_slope: Maximum gradient of a support relative to its plane.
        camera_image: The observation of a depth frame, which may crop a table anywhere.

    Returns:
        The supports, starting with the main one.
    """

    def fit_surface(region: PlanarRegion, points: np.ndarray) -> GroundSurface:
        radius = float(np.median(sample.radii[region.inliers]))
        cell_size = max(
            THRESHOLDS.ground_min_cell_size, THRESHOLDS.ground_relative_cell_size * radius
        )
        seeds = sample.points[region.inliers]
        return GroundSurface(points, seeds, sample.get_tolerance(region), cell_size, max_slope)

    supports = [fit_surface(main_support, points)]
    for plane, inliers in sample.regions:
        region = PlanarRegion(plane if plane.normal[2] > 0 else plane.flip_normal(), inliers)
        if region.plane.normal[2] < THRESHOLDS.horizontal_min_cosine:
            continue
        heights = [np.median(each.compute_heights(sample.points[inliers])) for each in supports]
        if np.abs(heights).min() < THRESHOLDS.plane_separation * sample.get_tolerance(region):
            continue
        is_lower_floor = (
            max(heights) < 0
            and sample.get_inlier_fraction(region) > THRESHOLDS.lower_floor_min_fraction
        )
        if is_lower_floor:
            supports.append(fit_surface(region, points))
            continue
        region = sample.select_largest_patch(region)
        if _is_table(sample, region, main_support, camera_image):
            # It must not grow onto other furniture of the same height.
            outline = compute_hull_planes(sample.points[region.inliers, :2], 1e-4)
            is_near = compute_hull_depth(points[:, :2], outline) > -THRESHOLDS.body_margin
            supports.append(fit_surface(region, points[is_near]))
    return supports


def _is_table(
    sample: PlaneSample,
    region: PlanarRegion,
    main_support: PlanarRegion,
    camera_image: RangeImage | None,
) -> bool:
    """Test whether a horizontal region is large, and is cropped or carries objects."""
    # Without a camera, areas are compared, since a floor may be sampled far more sparsely.
    measure = sample.compute_area if camera_image is None else len
    if measure(region.inliers) <= THRESHOLDS.extra_support_min_ratio * measure(
        main_support.inliers
    ):
        return False
    if sample.is_cropped(region, camera_image):
        return True
    is_minor = sample.get_inlier_fraction(region) < THRESHOLDS.large_plane_min_fraction
    if camera_image is not None and is_minor:  # in a full bin, a box's top rivals the floor
        return False
    return sample.compute_load_score(region) > THRESHOLDS.extra_support_min_load
