"""The quantities of a mesh and its scan from which the range of the volume is computed."""

import numpy as np
from scipy.spatial import ConvexHull

from pointmend.geometry.neighbors import find_nearest
from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.meshing.constraints import DEFAULT_CELLS, ScanConstraints
from pointmend.inference.meshing.occupancy import LOW_ERROR_BOUND
from pointmend.inference.volume_range import Evidence
from pointmend.structures import Mesh

_AREA_TOLERANCE = 1.1  # for the estimate of the area that a scan covers
_MEASURED_RADIUS = 1.25  # in point spacings; 99% of a randomly sampled surface is within it
_MAX_MEASURED_SPACING = 0.025  # in fractions of the shape's diagonal
_MAX_HULL_POINT_COUNT = 1500


def summarize_evidence(
    mesh: Mesh, bounds: np.ndarray, level_volumes: np.ndarray, constraints: ScanConstraints
) -> Evidence:
    """Integrate over a mesh what the scan and the field say about its accuracy.

    Args:
        mesh: The completed mesh, in the network's frame.
        bounds: The field's error bounds at its vertices, ``(V,)``.
        level_volumes: As in ``Evidence``.
        constraints: The scan that it was completed from.

    Returns:
        The input of ``compute_volume_range``.
    """
    diagonal = constraints.diagonal
    scan = constraints.thinned_scan
    areas = np.bincount(mesh.faces.ravel(), mesh.face_areas().repeat(3) / 3)
    spacing = min(scan.spacing, _MAX_MEASURED_SPACING * diagonal)
    distances, _ = find_nearest(mesh.vertices, constraints.sample)
    is_measured = distances < max(_MEASURED_RADIUS * spacing, diagonal / DEFAULT_CELLS)
    is_known = is_measured
    plane = constraints.base or constraints.support
    if plane is not None:
        is_known = is_known | (plane.compute_heights(mesh.vertices) < constraints.cell_size)
    is_enclosed = constraints.is_cut or constraints.is_top_view
    if is_enclosed:  # the field's bounds describe another shape
        bounds = bounds.clip(max=LOW_ERROR_BOUND * diagonal)
    _, middle, smallest = np.linalg.svdvals(np.cov(constraints.core.T)) ** 0.5
    hull_points = subsample_evenly(mesh.vertices, _MAX_HULL_POINT_COUNT)
    return Evidence(
        volume=mesh.volume(),
        area=float(areas.sum()),
        hull_volume=ConvexHull(hull_points, qhull_options="QJ").volume,
        # Both sides of a thin wall are near the points of one.
        measured_area=min(float(areas[is_measured].sum()), _AREA_TOLERANCE * scan.area),
        spacing=spacing,
        cell_size=constraints.cell_size,
        uncertain_volume=float((areas * bounds)[~is_known].sum()),
        level_volumes=level_volumes,
        scan_thickness=1.0 if is_enclosed else float(smallest / max(middle, 1e-12)),
        is_top_view=constraints.is_top_view,
        has_support=constraints.support is not None,
    )
