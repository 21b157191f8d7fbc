"""What a scan and its surroundings determine about a shape, whatever the network predicts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pointmend.geometry.neighbors import find_nearest
from pointmend.inference.meshing.enclosure import (
    BasePlane,
    Enclosure,
    Extrusion,
    find_cut_plane,
    is_top_view,
)
from pointmend.inference.meshing.measured_field import ThinnedScan, thin_to_noise_level

DEFAULT_CELLS = 140.0
_MAX_CUT_POINT_COUNT = 20_000

# In fractions of the shape's diagonal.
_MAX_DENSE_SPACING = 0.009
_MAX_INLIER_DISTANCE = 0.02  # from the core


@dataclass
class ScanConstraints:
    """A scan and its surroundings, in the network's frame.

    Attributes:
        core: The scan points that the network saw, ``(N, 3)``.
        sample: A larger sample of the scan, ``(S, 3)``.
        diagonal: The box diagonal of the completed shape.
        cells: The grid's resolution along ``diagonal``.
        clearance: As in ``Surface``.
        support: As in ``Surface``.
        viewpoint: As in ``Surface``.
        up_directions: As in ``Surface``.
    """

    core: np.ndarray
    sample: np.ndarray
    diagonal: float
    cells: float
    clearance: Callable[[np.ndarray], np.ndarray] | None
    support: BasePlane | None
    viewpoint: np.ndarray
    up_directions: np.ndarray

    @property
    def cell_size(self) -> float:
        """The spacing of the grid on which the network's field is sampled."""
        return self.diagonal / self.cells

    @cached_property
    def thinned_scan(self) -> ThinnedScan:
        """``sample`` at a density at which its points form planar patches."""
        return thin_to_noise_level(self.sample)

    @cached_property
    def base(self) -> BasePlane | None:
        """The plane on which the mesh is closed flat: the support, or where the scan was cut."""
        if self.support is not None:
            # A clearance describes the support better, as it follows uneven ground.
            return self.support if self.clearance is None or self.is_top_view else None
        if not np.isnan(self.viewpoint).any():  # one view does not go around an object
            return None
        points, spacing, *_ = self.thinned_scan
        if len(points) > _MAX_CUT_POINT_COUNT:  # they are in random order
            spacing *= (len(points) / _MAX_CUT_POINT_COUNT) ** 0.5
            points = points[:_MAX_CUT_POINT_COUNT]
        points = points[find_nearest(points, self.core)[0] < _MAX_INLIER_DISTANCE * self.diagonal]
        planes = (find_cut_plane(points, spacing, up) for up in self.up_directions)
        return next((plane for plane in planes if plane is not None), None)

    @cached_property
    def is_top_view(self) -> bool:
        """Whether the scan shows only the top of an object on a known support."""
        return self.support is not None and is_top_view(self.core, self.viewpoint, self.support)

    @property
    def is_cut(self) -> bool:
        """Whether the scan goes all around an object, and ends in a plane."""
        return self.support is None and self.base is not None

    @cached_property
    def follows_scan(self) -> bool:
        """Whether the scan overrides the field: it is as fine as the grid, or goes all around."""
        is_dense = self.thinned_scan.spacing < _MAX_DENSE_SPACING * self.diagonal
        return self.is_cut or (is_dense and self.cells >= DEFAULT_CELLS)

    @cached_property
    def enclosure(self) -> Enclosure:
        """The space that the scan encloses."""
        points, spacing, *_ = self.thinned_scan
        return Enclosure(points, max(spacing, self.cell_size / 2), self.base or self.support)

    @cached_property
    def interior(self) -> Enclosure | Extrusion | None:
        """The space that the scan shows to be inside."""
        if self.support is not None and self.is_top_view:
            spacing = max(self.thinned_scan.spacing, self.cell_size)
            return Extrusion(self.core, spacing, self.support)
        return self.enclosure if self.follows_scan else None

    def compute_clearances(self, queries: np.ndarray) -> np.ndarray:
        """Compute signed distances from the space that the shape cannot occupy.

        Args:
            queries: ``(Q, 3)``.

        Returns:
            ``(Q,)``, negative within that space.
        """
        clearances = np.full(len(queries), self.diagonal, np.float32)
        if self.clearance is not None:
            clearances = self.clearance(queries)
        if self.base is not None:
            clearances = np.minimum(clearances, self.base.compute_heights(queries))
        return clearances
