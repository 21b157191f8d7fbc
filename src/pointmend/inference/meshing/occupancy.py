"""The occupancy of a completed shape on a grid: the network's field, corrected by the scan."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from pointmend.geometry.neighbors import find_k_nearest, find_nearest
from pointmend.geometry.ramp import compute_ramp
from pointmend.inference.meshing import isosurface
from pointmend.inference.meshing.constraints import ScanConstraints
from pointmend.inference.meshing.enclosure import Enclosure
from pointmend.inference.meshing.isosurface import Volume
from pointmend.inference.meshing.measured_field import MeasuredField, ScanPatches, fit_patches

_MAX_REFINEMENT = 2  # of the grid, for a dense scan
_MAX_RESOLVED_NOISE = 0.18  # the cells grow with a larger ``ThinnedScan.noise``
_FIELD_SLOPE = 2.0  # per cell, which converts a signed distance to a field value

# In fractions of the shape's diagonal.
LOW_ERROR_BOUND = 0.015  # the smoothing strength rises from 0 here
_HIGH_ERROR_BOUND = 0.035  # to 1 here
_MAX_CLOSED_HOLE_WIDTH = 0.065

# In cells.
_GRID_MARGIN = 5.6
_MIN_MISSED_POINT_DISTANCE = 1.5  # from the field's surface
_MISSED_NEIGHBOR_RADIUS = 3
_SHEET_RADIUS = 0.75  # a thinner sheet would have holes
_MEASURED_BAND_RADIUS = 2  # the field is not expected to be more accurate
_PART_PROBE_DISTANCE = 4.0
_FRINGE_WIDTH = 4

_MIN_HIDDEN_FRACTION = 0.7  # of the views; half are hidden next to any surface

# A scan with a larger opening may show inner surfaces, which its hidden side rightly covers.
_MAX_MISSING_FRACTION = 0.12
# Lower limits on the area of a scan's open side that a false part covers.
_MIN_CONTACT_PER_CROSS_SECTION = 0.1  # the cross-section is the part's volume to the power of 2/3
_MIN_CONTACT_PER_BACKED_AREA = 0.25  # of the scan that the part may be the interior of

_MISSED_NEIGHBOR_COUNT = 6
_MIN_MISSED_NEIGHBOR_COUNT = 5  # of those, including the point itself


def sample_occupancy(
    field: Callable[[np.ndarray], np.ndarray], points: np.ndarray, constraints: ScanConstraints
) -> tuple[Volume, Volume]:
    """Sample a network's field under the constraints, and repair it to one solid.

    Args:
        field: Maps positions, ``(Q, 3)``, to occupancy logits and error bounds, ``(2, Q)``.
        points: The network's points, ``(M, 3)``.
        constraints: The scan and its surroundings.

    Returns:
        The occupancy, which is positive inside, and the smoothing strengths, from 0 to 1.
    """
    cell_size = constraints.cell_size
    slope = _FIELD_SLOPE / cell_size

    def evaluate_constrained_field(queries: np.ndarray) -> np.ndarray:
        values, bounds = field(queries)
        strengths = compute_ramp(
            bounds / constraints.diagonal, (LOW_ERROR_BOUND, _HIGH_ERROR_BOUND)
        )
        if constraints.interior is not None:
            values = np.maximum(values, slope * constraints.interior.compute_depths(queries))
        clearances = slope * constraints.compute_clearances(queries)
        channels = [np.minimum(values, clearances), strengths * clearances.clip(0, 1)]
        return np.stack(channels, dtype=np.float32)

    seeds = [points, constraints.core]
    if constraints.base is not None and constraints.is_top_view:
        seeds.append(constraints.base.project_points(constraints.core))
    occupancy, strengths = isosurface.sample_field(
        evaluate_constrained_field, np.concatenate(seeds), cell_size, _GRID_MARGIN * cell_size
    )
    hole_width = round(_MAX_CLOSED_HOLE_WIDTH * constraints.cells)
    isosurface.close_small_holes(occupancy, hole_width, strengths.values)
    isosurface.stamp_balls(occupancy, _find_missed_points(occupancy, constraints.core))
    if not (occupancy.values > 0).any():  # as from an untrained field
        isosurface.stamp_balls(occupancy, points)
    isosurface.make_solid(occupancy, constraints.core)
    return occupancy, strengths


def refine_occupancy(occupancy: Volume, constraints: ScanConstraints) -> Volume:
    """Resample at a dense scan's resolution, with its own signed distance near its points.

    Args:
        occupancy: From ``sample_occupancy``.
        constraints: The scan and its surroundings.

    Returns:
        The occupancy of one solid.
    """
    scan = constraints.thinned_scan
    patches = fit_patches(scan, constraints.enclosure)
    resolution = scan.spacing
    if patches.is_surrounding:
        remove_false_parts(occupancy, patches, constraints.enclosure)
        remove_fringes(occupancy, patches, constraints.enclosure)
    else:  # no thin part was measured on both sides, so only noise would need every cell
        resolution *= max(1, scan.noise / _MAX_RESOLVED_NOISE)
    cell_size = float(np.clip(resolution, occupancy.spacing / _MAX_REFINEMENT, occupancy.spacing))
    measured_field = MeasuredField(patches, occupancy, _SHEET_RADIUS * cell_size)
    slope = _FIELD_SLOPE / cell_size

    def evaluate_blended_field(queries: np.ndarray) -> np.ndarray:
        depths, weights = measured_field.compute_depths(queries)
        if constraints.base is not None:
            depths = np.minimum(depths, constraints.base.compute_heights(queries))
        values = occupancy.interpolate_values(queries)
        return (values + weights * (slope * depths - values)).astype(np.float32)[None]

    boundary_cells = np.argwhere(isosurface.find_boundary_cells(occupancy.values > 0))
    seeds = np.concatenate([occupancy.to_world(boundary_cells), constraints.core])
    (refined,) = isosurface.sample_field(evaluate_blended_field, seeds, cell_size, 3 * cell_size)
    if not (refined.values > 0).any():
        return occupancy
    isosurface.make_solid(refined, constraints.core)
    return refined


def remove_false_parts(occupancy: Volume, patches: ScanPatches, enclosure: Enclosure) -> None:
    """Remove the unmeasured parts that cover surface which was seen from outside, in place.

    A part that the scan lacks joins the rest at a gap in the scan. One that joins it through the
    open side of measured surface, such as a mirror image of an ear, cannot be there.

    Args:
        occupancy: The predicted shape.
        patches: The scan.
        enclosure: The space that the scan encloses, which is never removed.
    """
    if patches.missing_fraction > _MAX_MISSING_FRACTION:
        return
    is_measured = _find_nearby_cells(occupancy, patches.points, _MEASURED_BAND_RADIUS)
    labels, part_count = ndimage.label((occupancy.values > 0) & ~is_measured)
    probes = patches.make_probes(_PART_PROBE_DISTANCE * occupancy.spacing)
    probe_labels = labels[occupancy.find_cells(probes)]
    sides = np.concatenate([-patches.open_sides, patches.open_sides])
    point_area = (patches.spacing / occupancy.spacing) ** 2
    contact_areas = point_area * np.bincount(probe_labels[sides > 0], minlength=part_count + 1)
    backed_areas = point_area * np.bincount(probe_labels[sides == 0], minlength=part_count + 1)
    cross_sections = np.bincount(labels[labels > 0], minlength=part_count + 1) ** (2 / 3)
    is_false = contact_areas > np.maximum(
        _MIN_CONTACT_PER_CROSS_SECTION * cross_sections, _MIN_CONTACT_PER_BACKED_AREA * backed_areas
    )
    is_false[0] = False
    if is_false.any():
        is_removed = isosurface.dilate_cells(is_false[labels], _MEASURED_BAND_RADIUS + 1)
        cells = np.argwhere(is_removed & (occupancy.values > 0))
        depths = enclosure.compute_depths(occupancy.to_world(cells))
        occupancy.values[tuple(cells[depths < 0].T)] = -1


def remove_fringes(occupancy: Volume, patches: ScanPatches, enclosure: Enclosure) -> None:
    """Remove the webs and fringes around a scan that goes all around an object, in place.

    Its thin parts were measured from all sides, so near it only the space that it hides is solid.
    The parts that reach farther from it complete it, and are kept.

    Args:
        occupancy: The predicted shape.
        patches: The scan.
        enclosure: The space that the scan encloses.
    """
    is_inside = occupancy.values > 0
    is_distant = is_inside & ~_find_nearby_cells(occupancy, patches.points, _FRINGE_WIDTH)
    cells = np.argwhere(is_inside & ~isosurface.dilate_cells(is_distant, _FRINGE_WIDTH + 1))
    hidden_fractions = enclosure.compute_hidden_fractions(occupancy.to_world(cells))
    occupancy.values[tuple(cells[hidden_fractions < _MIN_HIDDEN_FRACTION].T)] = -1


def _find_nearby_cells(volume: Volume, points: np.ndarray, radius: int) -> np.ndarray:
    """Return a mask of the cells within ``radius`` cells of ``points`` along each axis."""
    is_occupied = np.zeros(volume.values.shape, bool)
    is_occupied[volume.find_cells(points)] = True
    return isosurface.dilate_cells(is_occupied, radius)


def _find_missed_points(occupancy: Volume, points: np.ndarray) -> np.ndarray:
    """Return the measured ``points`` that lie outside the shape in groups, and so are not noise."""
    is_missed = occupancy.interpolate_values(points) < 0
    surface_cells = np.argwhere(isosurface.find_boundary_cells(occupancy.values > 0))
    if len(surface_cells):
        distances, _ = find_nearest(points, occupancy.to_world(surface_cells))
        is_missed &= distances > _MIN_MISSED_POINT_DISTANCE * occupancy.spacing
    missed_points = points[is_missed]
    distances, indices = find_k_nearest(missed_points, points, _MISSED_NEIGHBOR_COUNT)
    is_close = distances < _MISSED_NEIGHBOR_RADIUS * occupancy.spacing
    return missed_points[(is_missed[indices] & is_close).sum(1) >= _MIN_MISSED_NEIGHBOR_COUNT]
