"""A floor, a tabletop or a road as a smooth height field, with z up."""

import numpy as np
from scipy import ndimage

from pointmend.geometry.boxes import compute_hull_depth, compute_hull_planes
from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.scene.geometry.planes import fit_plane

# The grid.
_MAX_CELLS_PER_SIDE = 160
_EXTENT_QUANTILES = (0.0005, 0.9995)
_BORDER_CELLS = 2
_MAX_OUTLINE_POINTS = 4096
# Region growing. Heights are in multiples of the tolerance.
_MAX_CANDIDATE_HEIGHT = 6
_MAX_SEED_HEIGHT = 2
_MAX_DROP = 1.5
_MAX_RISE = 0.7
_GROWTH_RADII = (1.5, 1.5, 3, 3, 5, 5, 8, 12, 0)  # cells; the last round only interpolates
# Refinement of the heights and the noise.
_REFINEMENT_ITERATIONS = 3
_MIN_NOISE = 0.001  # scene radii
_HEIGHT_SMOOTHING_CELLS = 0.7
_NOISE_SMOOTHING_CELLS = 1.5
_MEAN_DEVIATION_TO_SIGMA = 1.25  # about sqrt(pi / 2), as for a normal distribution
_MAX_RESIDUAL_SIGMAS = 4
_INLIER_SIGMAS = 3.0
# Where a cell has few values, the mean of a wider window and the global mean take over.
_WIDE_WINDOW_CELLS = 9
_WIDE_WINDOW_WEIGHT = 0.02
_GLOBAL_MEAN_WEIGHT = 0.05


class GroundSurface:
    """A height field that grows outward from a planar patch, following slopes and sensor warp.

    Args:
        points: A sample of the entire scene, ``(N, 3)``.
        seeds: Points on the planar patch, ``(S, 3)``.
        tolerance: Maximum distance of ``seeds`` from their plane.
        min_cell_size: Size of the smallest feature that the surface follows.
        max_slope: Maximum gradient relative to the plane of ``seeds``.

    Attributes:
        plane: The plane of ``seeds``, with its normal pointing up.
        outline: Edge equations of the convex hull of the ground points in xy, ``(F, 3)``.
    """

    def __init__(
        self,
        points: np.ndarray,
        seeds: np.ndarray,
        tolerance: float,
        min_cell_size: float,
        max_slope: float,
    ) -> None:
        plane = fit_plane(seeds)
        self.plane = plane if plane.normal[2] > 0 else plane.flip_normal()
        seed_distances = np.linalg.norm(points[:, :2] - np.median(seeds[:, :2], axis=0), axis=1)
        max_heights = _MAX_CANDIDATE_HEIGHT * tolerance + max_slope * seed_distances
        points = points[np.abs(self.plane.compute_heights(points)) < max_heights]

        lower, upper = np.quantile(np.r_[points, seeds][:, :2], _EXTENT_QUANTILES, axis=0)
        self._cell_size = max(min_cell_size, float((upper - lower).max()) / _MAX_CELLS_PER_SIDE)
        self._origin = (lower - _BORDER_CELLS * self._cell_size).astype(np.float32)
        self._shape = tuple(((upper - lower) / self._cell_size).astype(int) + 2 * _BORDER_CELLS + 1)

        self._elevations, is_observed = self._grow_region(points, seeds, tolerance, max_slope)
        self._noise = np.full(self._shape, tolerance / 2, np.float32)
        points = points[is_observed.take(self._get_cell_indices(points))]
        self._refine_grids(points, tolerance)
        self._is_observed = ndimage.binary_dilation(is_observed, np.ones((3, 3)))

        inliers = points[np.abs(self.compute_heights(points)) < self.get_tolerances(points)]
        outline_points = subsample_evenly(np.r_[inliers, seeds], _MAX_OUTLINE_POINTS)
        self.outline = compute_hull_planes(outline_points[:, :2], tolerance / 10)

    def compute_heights(self, points: np.ndarray) -> np.ndarray:
        """Compute heights above the surface by bilinear interpolation.

        Args:
            points: ``(N, 3)``.

        Returns:
            ``(N,)``, negative below the surface.
        """
        row_count, column_count = self._shape
        u = (self._to_grid(points, 0) - 0.5).clip(0, row_count - 1.001)
        v = (self._to_grid(points, 1) - 0.5).clip(0, column_count - 1.001)
        row = np.floor(u)
        column = np.floor(v)
        cells = (row * column_count + column).astype(np.int32)
        u = u - row
        v = v - column
        z00, z01, z10, z11 = (
            self._elevations.ravel()[offset:].take(cells)
            for offset in (0, 1, column_count, column_count + 1)
        )
        z0 = z00 + v * (z01 - z00)
        z1 = z10 + v * (z11 - z10)
        return self.plane.compute_heights(points) - (z0 + u * (z1 - z0))

    def get_tolerances(self, points: np.ndarray) -> np.ndarray:
        """Look up the largest height that the local sensor noise explains.

        Args:
            points: ``(N, 3)``.

        Returns:
            ``(N,)``.
        """
        return _INLIER_SIGMAS * self._noise.take(self._get_cell_indices(points))

    def is_observed_near(self, points: np.ndarray) -> np.ndarray:
        """Test whether ground was observed in or next to the grid cell of each point.

        Args:
            points: ``(N, 3)``.

        Returns:
            A mask, ``(N,)``.
        """
        return self._is_observed.take(self._get_cell_indices(points))

    def is_within_outline(self, points: np.ndarray, margin: float = 0) -> np.ndarray:
        """Test whether points lie above or below the convex outline of the surface.

        Args:
            points: ``(N, 3)``.
            margin: Distance by which the outline is expanded.

        Returns:
            A mask, ``(N,)``.
        """
        return compute_hull_depth(points[:, :2], self.outline) > -margin

    def _to_grid(self, points: np.ndarray, axis: int) -> np.ndarray:
        """Convert one coordinate of ``points`` to cells, ``(N,)``."""
        return (points[:, axis] - self._origin[axis]) / self._cell_size

    def _get_cell_indices(self, points: np.ndarray) -> np.ndarray:
        """Return the flat index of the nearest grid cell, ``(N,)``."""
        row_count, column_count = self._shape
        row = self._to_grid(points, 0).clip(0, row_count - 1).astype(np.int32)
        column = self._to_grid(points, 1).clip(0, column_count - 1).astype(np.int32)
        return row * column_count + column

    def _grow_region(
        self, points: np.ndarray, seeds: np.ndarray, tolerance: float, max_slope: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return two grids: the elevation above the plane, and where ground was observed."""
        cell_heights = self._estimate_cell_heights(points, tolerance)
        is_ground = np.zeros(self._shape, bool)
        is_ground.flat[self._get_cell_indices(seeds)] = True
        is_ground &= np.abs(cell_heights) < _MAX_SEED_HEIGHT * tolerance
        if not is_ground.any():
            return np.zeros(self._shape, np.float32), np.isfinite(cell_heights)
        for radius in _GROWTH_RADII:
            distances, sources = ndimage.distance_transform_edt(~is_ground, return_indices=True)
            elevations = ndimage.uniform_filter(cell_heights[tuple(sources)], 3)
            rises = cell_heights - elevations
            limits = tolerance + max_slope * self._cell_size * distances
            is_level = (rises > -_MAX_DROP * limits) & (rises < _MAX_RISE * limits)
            is_ground |= (distances <= radius) & is_level
        return elevations, is_ground

    def _estimate_cell_heights(self, points: np.ndarray, tolerance: float) -> np.ndarray:
        """Return a grid of the lower quartile of the heights, NaN in empty or cluttered cells."""
        cells = self._get_cell_indices(points)
        heights = self.plane.compute_heights(points)
        order = np.lexsort((heights, cells))
        occupied, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
        grid = np.full(self._shape, np.nan, np.float32)
        grid.flat[occupied] = heights[order[starts + counts // 4]]
        # Where the 60th percentile is much higher, a wall or an object crosses the ground's level.
        is_cluttered = heights[order[starts + counts * 3 // 5]] - grid.flat[occupied] > tolerance
        grid.flat[occupied[is_cluttered]] = np.nan
        return grid

    def _refine_grids(self, points: np.ndarray, tolerance: float) -> None:
        """Re-estimate the elevation and the noise from the residuals of ``points``, ``(N, 3)``."""
        cells = self._get_cell_indices(points)
        # The noise comes first, since ``tolerance`` may exceed the objects of a vast scene.
        self._update_noise(cells, self.compute_heights(points), tolerance)
        for _ in range(_REFINEMENT_ITERATIONS):
            residuals = self.compute_heights(points)
            weights = np.exp(-((residuals / (2 * self._noise.take(cells))) ** 2) / 2)
            self._elevations += self._compute_local_mean(
                cells, residuals, weights, _HEIGHT_SMOOTHING_CELLS
            )
            self._update_noise(cells, residuals, tolerance)

    def _update_noise(self, cells: np.ndarray, residuals: np.ndarray, tolerance: float) -> None:
        """Estimate the noise from points below the surface. Those above include object bases."""
        is_below = (residuals < 0) & (residuals > -_MAX_RESIDUAL_SIGMAS * self._noise.take(cells))
        deviation = self._compute_local_mean(cells, -residuals, is_below, _NOISE_SMOOTHING_CELLS)
        self._noise = (_MEAN_DEVIATION_TO_SIGMA * deviation).clip(_MIN_NOISE, 4 * tolerance)

    def _compute_local_mean(
        self, cells: np.ndarray, values: np.ndarray, weights: np.ndarray, sigma: float
    ) -> np.ndarray:
        """Average ``values``, ``(N,)``, onto the grid with a Gaussian of ``sigma`` cells."""
        cell_count = self._shape[0] * self._shape[1]
        value_sums = np.bincount(cells, weights * values, cell_count)
        weight_sums = np.bincount(cells, 1.0 * weights, cell_count)
        sums = np.stack([value_sums, weight_sums]).reshape(2, *self._shape)
        sums = ndimage.gaussian_filter(sums, (0, sigma, sigma))
        window = (0, _WIDE_WINDOW_CELLS, _WIDE_WINDOW_CELLS)
        sums += _WIDE_WINDOW_WEIGHT * ndimage.uniform_filter(sums, window)
        global_sums = (sums / (sums[1].sum() + 1e-9)).sum((1, 2), keepdims=True)
        value_sums, weight_sums = sums + _GLOBAL_MEAN_WEIGHT * global_sums
        return (value_sums / (weight_sums + 1e-9)).astype(np.float32)
