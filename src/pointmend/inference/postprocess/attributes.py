"""Attributes of the filled points, and their concatenation with those of the scan."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from pointmend.geometry.neighbors import find_k_nearest, find_nearest, sample_farthest_indices
from pointmend.geometry.normals import estimate_outward_normals, normalize_vectors
from pointmend.geometry.resampling import subsample_evenly
from pointmend.structures import PointCloud

type NormalFunction = Callable[[np.ndarray], np.ndarray]

_COLOR_ATTRIBUTES = ("color", "alpha")  # an alpha of zero would hide the filled points
# The parameters of a Gaussian splat. Zeros would be a radius of 1 with an invalid rotation.
_SPLAT_ATTRIBUTE = re.compile(r"f_dc_\d|f_rest_\d+|opacity|scale_\d|rot_\d")
_REQUIRED_SPLAT_ATTRIBUTES = {"scale_0", "rot_0"}
_COLOR_PATCH_COUNT = 512
_COLOR_PATCH_SIZE = 48
_BLENDED_PATCH_COUNT = 4
_COLOR_FADE_DISTANCE = 0.04  # from the scan, at which only the patches' median color remains
_NORMAL_ANCHOR_COUNT = 4096
_MAX_NORMAL_COPY_DISTANCE = 0.012
_INWARD_MEAN_COSINE = -0.3  # below it, the scan's normals are taken to point inward


def compute_filled_attributes(
    attributes: Mapping[str, np.ndarray],
    core: np.ndarray,
    filled: np.ndarray,
    rotation: np.ndarray,
    get_outward_normals: NormalFunction | None = None,
) -> dict[str, np.ndarray]:
    """Give filled points colors from the nearest part of the scan, normals, and zeros otherwise.

    If the points are Gaussian splats, each filled one gets the parameters of the nearest.

    Args:
        attributes: The attributes of ``core``, each ``(N, ...)``.
        core: Scan points in the network's frame, ``(N, 3)``.
        filled: Filled points in the network's frame, ``(M, 3)``.
        rotation: The rotation into that frame, ``(3, 3)``. Normal attributes are in the scan's.
        get_outward_normals: Maps points to normals, both ``(Q, 3)`` and in the network's frame.
            None estimates the normals from the points.

    Returns:
        Each attribute in its original dtype, ``(M, ...)``.
    """
    result = {
        name: np.zeros((len(filled), *values.shape[1:]), values.dtype)
        for name, values in attributes.items()
    }
    numeric = {name: values for name, values in attributes.items() if values.dtype.kind in "fiu"}
    color_names = [name for name in _COLOR_ATTRIBUTES if name in numeric]
    has_normals = "normal" in numeric and numeric["normal"].shape[1:] == (3,)
    has_splats = numeric.keys() >= _REQUIRED_SPLAT_ATTRIBUTES
    if not len(filled) or not (color_names or has_normals or has_splats):
        return result

    distances, indices = find_nearest(filled, core)
    if has_splats:
        result |= {
            name: numeric[name][indices] for name in filter(_SPLAT_ATTRIBUTE.fullmatch, numeric)
        }
    for name in color_names:
        result[name][:] = _extrapolate_colors(numeric[name], core, distances, indices)
    if has_normals:
        stored_normals = numeric["normal"].astype(float)
        finite_normals = np.nan_to_num(stored_normals, posinf=0, neginf=0)
        core_normals = normalize_vectors(finite_normals) @ rotation
        get_outward_normals = get_outward_normals or _fit_normal_function(core, filled)
        mean_cosine = np.einsum("ij,ij->i", get_outward_normals(core), core_normals).mean()
        normals = get_outward_normals(filled)
        if mean_cosine < _INWARD_MEAN_COSINE:
            normals = -normals
        is_on_scan = (distances < _MAX_NORMAL_COPY_DISTANCE) & core_normals[indices].any(1)
        normals[is_on_scan] = core_normals[indices[is_on_scan]]
        normals = normals @ rotation.T
        if numeric["normal"].dtype.kind == "i":  # quantized
            normals = np.rint(normals * np.abs(stored_normals).max())
        result["normal"][:] = normals
    return result


def resolve_attribute_conflict(
    attributes: dict[str, np.ndarray], name: str
) -> dict[str, np.ndarray]:
    """Free a name for a float attribute that completion adds, unless an earlier one added it.

    Args:
        attributes: A scan's attributes. They are not modified.
        name: The name of the added attribute.

    Returns:
        The attributes, with a conflicting one renamed as by ``rename_original_attribute``.
    """
    values = attributes.get(name)
    if values is None:
        return attributes
    is_from_completion = "measured" in attributes and values.ndim == 1 and values.dtype.kind == "f"
    return attributes if is_from_completion else rename_original_attribute(attributes, name)


def rename_original_attribute(
    attributes: dict[str, np.ndarray], name: str
) -> dict[str, np.ndarray]:
    """Append ``_original`` to the name of one attribute.

    Args:
        attributes: A scan's attributes. They are not modified.
        name: The attribute to rename.

    Returns:
        A new dict in the same order.
    """
    return {f"{key}_original" if key == name else key: values for key, values in attributes.items()}


def append_filled_points(scan: PointCloud, kept: np.ndarray, filled: PointCloud) -> PointCloud:
    """Concatenate rows of a scan and the filled points, and mark them with ``measured``.

    Args:
        scan: It is emptied array by array, so that a large scan is never in memory twice.
        kept: The rows of ``scan`` to keep, as a mask or as indices.
        filled: The filled points. The scan gets zeros for attributes that only these have.

    Returns:
        The cloud, in float32 if the scan is, and otherwise in float64.
    """
    rows = slice(None) if kept.dtype == bool and kept.all() else kept
    dtype = np.float32 if scan.points.dtype == np.float32 else np.float64
    points = np.concatenate([scan.points[rows], filled.points], dtype=dtype)
    scan.points = np.empty((0, 3))
    measured_count = len(points) - len(filled)
    attributes = {}
    for name, filled_values in filled.attributes.items():
        values = np.zeros((len(points), *filled_values.shape[1:]), filled_values.dtype)
        values[measured_count:] = filled_values
        if name in scan.attributes:
            values[:measured_count] = scan.attributes.pop(name)[rows]
        attributes[name] = values
    if "measured" not in attributes:
        attributes["measured"] = np.ones(len(points), bool)
        attributes["measured"][measured_count:] = False
    return replace(scan, points=points, attributes=attributes)


def _extrapolate_colors(
    colors: np.ndarray, core: np.ndarray, distances: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """Blend the color of the nearest core point, ``indices``, into that of the patches around it.

    The nearest color alone would draw streaks from the scan's border, which has background colors.
    """
    values = np.nan_to_num(colors.reshape(len(core), -1).astype(np.float32))
    patch_centers = subsample_evenly(core, _COLOR_PATCH_COUNT)
    _, patch_members = find_k_nearest(patch_centers, core, _COLOR_PATCH_SIZE)
    patch_colors = np.median(values[patch_members], axis=1)
    _, nearest_patches = find_k_nearest(core, patch_centers, _BLENDED_PATCH_COUNT)
    smooth_values = patch_colors[nearest_patches].mean(1)
    weights = np.minimum(distances / _COLOR_FADE_DISTANCE, 1)[:, None]
    blended = values.take(indices, 0) + (smooth_values - values).take(indices, 0) * weights
    if colors.dtype.kind != "f":
        blended = np.rint(blended)
    return blended.reshape(-1, *colors.shape[1:])


def _fit_normal_function(core: np.ndarray, filled: np.ndarray) -> NormalFunction:
    """Estimate outward normals on a sample of the complete shape, for nearest-neighbor lookups."""
    shape = np.concatenate([core, subsample_evenly(filled, 4 * _NORMAL_ANCHOR_COUNT)])
    anchors = shape[sample_farthest_indices(shape, _NORMAL_ANCHOR_COUNT)]
    normals = estimate_outward_normals(anchors)
    return lambda points: normals[find_nearest(points, anchors)[1]]
