"""The signed distance that a scan's own points define, by implicit moving least squares."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pointmend.geometry.neighbors import find_k_nearest
from pointmend.geometry.normals import fit_local_planes
from pointmend.geometry.ramp import compute_ramp
from pointmend.inference.meshing.enclosure import Enclosure
from pointmend.inference.meshing.isosurface import Volume

_NEIGHBOR_COUNT = 16
_PROBE_COUNT = 1000
_MIN_POINT_COUNT = 1500  # a scan is not thinned below this
_THINNING_FACTOR = 2
_MAX_RELATIVE_AREA = 10  # of one point; limits the share of outliers
# Ratios of a neighborhood's smallest standard deviation to its middle one.
_MAX_NOISE_THICKNESS = 0.46
_NOISE_QUANTILE = 0.25  # noise thickens all neighborhoods, and fine detail only some
_PROJECTION_RAMP = (0.08, 0.24)  # a scan without noise is not smoothed
_THICKNESS_RAMP = (0.9, 0.6)

_PROPAGATION_NEIGHBOR_COUNT = 10
_PROPAGATION_PASS_COUNT = 30
_PROPAGATION_GAIN = 1.15  # above 1, so that a consensus spreads
_VOTE_RAMP = (0.05, 0.3)
_SHEET_SMOOTHING_PASS_COUNT = 4
_SHEET_RAMP = (0.35, 0.65)  # of the fraction of nearby points that are on a sheet
_QUERY_NEIGHBOR_COUNT = 6
_MIN_SURROUNDING_FRACTION = 0.4  # of points with one open side; single views have up to 0.25

# In point spacings.
_RADIUS_RAMP = (9.0, 6.0)  # of a neighborhood; a wider one belongs to an outlier
_PROBE_DISTANCE = 1.5
_LATERAL_RAMP = (2.0, 1.0)
_SHEET_OVERHANG = 0.5

# In cells of the network's grid.
_NEAR_PROBE_DISTANCE = 1.0
_FAR_PROBE_DISTANCE = 2.5
_OUTER_REACH_RAMP = (6.0, 4.0)
_INNER_REACH_RAMP = (2.0, 1.0)  # short, because the far side of a thin wall may be unmeasured


class ThinnedScan(NamedTuple):
    """The result of ``thin_to_noise_level``.

    Attributes:
        points: A random subset of the scan, ``(M, 3)`` float32.
        spacing: The square root of the median area for each point.
        area: The area that the points cover.
        noise: The thickness of the flatter neighborhoods, as in ``LocalPlanes``.
    """

    points: np.ndarray
    spacing: float
    area: float
    noise: float


def thin_to_noise_level(points: np.ndarray) -> ThinnedScan:
    """Thin a scan until its points are farther apart than its noise, and so form planar patches.

    Args:
        points: ``(N, 3)``.

    Returns:
        The remaining points and their density.
    """
    points = points.take(np.random.default_rng(0).permutation(len(points)), 0).astype(np.float32)
    while True:
        distances, indices = find_k_nearest(points[:_PROBE_COUNT], points, _NEIGHBOR_COUNT)
        thicknesses = fit_local_planes(points, indices).thicknesses
        point_count = len(points) // _THINNING_FACTOR
        noise = float(np.quantile(thicknesses, _NOISE_QUANTILE))
        if noise < _MAX_NOISE_THICKNESS or point_count < _MIN_POINT_COUNT:
            break
        points = points[:point_count]
    areas = np.pi * np.square(distances[:, -1]) / (distances.shape[1] - 1)
    median_area = max(float(np.median(areas)), 1e-12)
    mean_area = float(areas.clip(max=_MAX_RELATIVE_AREA * median_area).mean())
    return ThinnedScan(points, median_area**0.5, mean_area * len(points), noise)


class ScanPatches(NamedTuple):
    """The tangent planes of a scan's N points.

    Attributes:
        points: The points, moved onto their planes if the scan is noisy, ``(N, 3)``.
        normals: With arbitrary signs, ``(N, 3)``.
        spacing: As in ``ThinnedScan``.
        neighbors: The indices of each point's nearest points, ``(N, K)``.
        planarities: From 0 for a neighborhood without a plane to 1, ``(N,)``.
        densities: From 0 for an outlier to 1, ``(N,)``.
        open_sides: 1 if the scan encloses only the space behind the normal, -1 if only the space
            in front of it, and otherwise 0, ``(N,)``.
    """

    points: np.ndarray
    normals: np.ndarray
    spacing: float
    neighbors: np.ndarray
    planarities: np.ndarray
    densities: np.ndarray
    open_sides: np.ndarray

    @property
    def is_surrounding(self) -> bool:
        """Whether the scan goes all around an object, so that it measured both sides of parts."""
        return bool(np.abs(self.open_sides).mean() > _MIN_SURROUNDING_FRACTION)

    @property
    def missing_fraction(self) -> float:
        """The cross-section of the scan's opening, relative to the area with one open side.

        The outward normals of a closed surface sum to zero. Those of a hemisphere give 0.5.
        """
        vector_area = np.linalg.norm(self.open_sides @ self.normals)
        return float(vector_area / max(np.abs(self.open_sides).sum(), 1))

    def make_probes(self, distance: float) -> np.ndarray:
        """Return positions ``distance`` behind the points, then in front of them: ``(2 N, 3)``."""
        steps = np.float32(distance) * self.normals
        return np.concatenate([self.points - steps, self.points + steps])


def fit_patches(scan: ThinnedScan, enclosure: Enclosure) -> ScanPatches:
    """Fit a plane at each point of a scan, and find the side of it that the scan encloses.

    Args:
        scan: From ``thin_to_noise_level``.
        enclosure: The space that the scan encloses.

    Returns:
        The planes.
    """
    points, spacing, *_ = scan
    distances, indices = find_k_nearest(points, points, _NEIGHBOR_COUNT)
    centers, normals, thicknesses, _ = fit_local_planes(points, indices)
    planarities = compute_ramp(thicknesses, _THICKNESS_RAMP)
    heights = np.einsum("nj,nj->n", points - centers, normals)
    heights *= compute_ramp(np.float32(scan.noise), _PROJECTION_RAMP)
    points = points - heights[:, None] * normals
    steps = _PROBE_DISTANCE * spacing * normals
    is_behind = enclosure.compute_depths(points - steps) > 0
    is_in_front = enclosure.compute_depths(points + steps) > 0
    return ScanPatches(
        points=points,
        normals=normals,
        spacing=spacing,
        neighbors=indices[:, :_PROPAGATION_NEIGHBOR_COUNT],
        planarities=planarities,
        densities=compute_ramp(distances[:, -1] / spacing, _RADIUS_RAMP),
        open_sides=is_behind.astype(np.float32) - is_in_front,
    )


class MeasuredField:
    """The signed distance from a scan, with a weight that is 1 where the scan determines it.

    A point lies either on the boundary of a solid, or in a sheet that has open space on both sides.

    Args:
        patches: From ``fit_patches``.
        occupancy: An approximate shape, which orients the normals.
        sheet_radius: Half the thickness that a sheet is given.
    """

    def __init__(self, patches: ScanPatches, occupancy: Volume, sheet_radius: float) -> None:
        self._points = patches.points
        self._coordinates = np.ascontiguousarray(patches.points.T)
        self._spacing = patches.spacing
        self._sheet_radius = sheet_radius
        self._reach_unit = max(occupancy.spacing, patches.spacing)

        def probe_occupancy(distance: float) -> np.ndarray:
            values = occupancy.interpolate_values(patches.make_probes(distance * self._reach_unit))
            return (values > 0).reshape(2, -1).astype(np.float32)

        near = probe_occupancy(_NEAR_PROBE_DISTANCE)
        far = probe_occupancy(_FAR_PROBE_DISTANCE)
        # The enclosure decides in the gaps that the field fills.
        votes = patches.open_sides + np.subtract(*(near + far)) / 2
        # One view does not show that the space behind a surface is open.
        sheet_weights = ((votes == 0) & ~far.any(0) & patches.is_surrounding).astype(np.float32)
        for _ in range(_SHEET_SMOOTHING_PASS_COUNT):
            sheet_weights = sheet_weights.take(patches.neighbors.T).mean(0)
        sheet_weights = compute_ramp(sheet_weights, _SHEET_RAMP)
        votes = _propagate_votes(patches.points, patches.normals, patches.neighbors, votes)

        self._normals = np.ascontiguousarray(patches.normals.T * np.copysign(1, votes))
        confidences = compute_ramp(np.abs(votes), _VOTE_RAMP) * patches.planarities
        self._confidences = np.maximum(confidences, sheet_weights) * patches.densities
        self._sheet_weights = sheet_weights

    def compute_depths(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Evaluate the field.

        Args:
            queries: ``(Q, 3)``.

        Returns:
            Signed distances, positive inside, and weights from 0 to 1, each ``(Q,)``.
        """
        distances, indices = find_k_nearest(queries, self._points, _QUERY_NEIGHBOR_COUNT)
        indices = np.ascontiguousarray(indices.T)
        squares = np.square(np.ascontiguousarray(distances.T) / np.float32(self._spacing))
        kernel = np.exp(squares[0] - squares)
        kernel /= kernel.sum(0)

        def average_neighbors(values: np.ndarray) -> np.ndarray:
            return np.einsum("kq,...kq->...q", kernel, values)

        offsets = self._coordinates.take(indices, 1)  # (3, K, Q)
        offsets -= np.ascontiguousarray(queries.T, np.float32)[:, None]
        plane_depths = np.einsum("jkq,jkq->kq", offsets, self._normals.take(indices, 1))
        depths = average_neighbors(plane_depths)

        # Beyond the scan's edge, the offset to the nearby points has a tangential part.
        mean_squares = np.square(average_neighbors(offsets)).sum(0)
        lateral_distances = np.sqrt((mean_squares - np.square(depths)).clip(0))
        # The normals of a sheet have arbitrary signs.
        plane_distances = average_neighbors(np.abs(plane_depths))
        plane_distances = np.minimum(plane_distances, np.sqrt(mean_squares))
        overhangs = np.sqrt((mean_squares - np.square(plane_distances)).clip(0))
        sheet_depths = self._sheet_radius - np.hypot(
            plane_distances, (overhangs - _SHEET_OVERHANG * self._spacing).clip(0)
        )
        sheet_weights = average_neighbors(self._sheet_weights.take(indices))
        depths += sheet_weights * (sheet_depths - depths)
        lateral_distances += sheet_weights * (overhangs - lateral_distances)

        weights = average_neighbors(self._confidences.take(indices))
        weights *= compute_ramp(lateral_distances / self._spacing, _LATERAL_RAMP)
        weights *= compute_ramp(depths / self._reach_unit, _INNER_REACH_RAMP)
        weights *= compute_ramp(-depths / self._reach_unit, _OUTER_REACH_RAMP)
        return depths, weights


def _propagate_votes(
    points: np.ndarray, normals: np.ndarray, indices: np.ndarray, votes: np.ndarray
) -> np.ndarray:
    """Diffuse ``votes``, ``(N,)``, for the signs of ``normals`` among neighbors, ``(N, K)``."""
    point_count, neighbor_count = indices.shape
    coordinates = np.ascontiguousarray(points.T)
    own_normals = np.ascontiguousarray(normals.T)
    offsets = coordinates.take(indices.T, 1) - coordinates[:, None]  # (3, K, N)
    neighbor_normals = own_normals.take(indices.T, 1)
    # Each neighbor's normal is mirrored in the plane between the two points (Xie et al., 2003), so
    # that the two sides of a thin part get opposite normals.
    own_components = np.einsum("jkn,jn->kn", offsets, own_normals)
    neighbor_components = np.einsum("jkn,jkn->kn", offsets, neighbor_normals)
    squares = np.einsum("jkn,jkn->kn", offsets, offsets).clip(1e-20)
    agreements = np.einsum("jkn,jn->kn", neighbor_normals, own_normals)
    agreements -= 2 * own_components * neighbor_components / squares
    agreements *= np.square(agreements)
    agreements /= np.abs(agreements).sum(0).clip(1e-20)
    row_starts = np.arange(point_count + 1) * neighbor_count
    shape = (point_count, point_count)
    diffusion = sparse.csr_array((agreements.T.ravel(), indices.ravel(), row_starts), shape)
    for _ in range(_PROPAGATION_PASS_COUNT):
        votes = (_PROPAGATION_GAIN * (diffusion @ votes)).clip(-1, 1)
    return votes
