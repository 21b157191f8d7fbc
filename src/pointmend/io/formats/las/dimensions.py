"""Assignment of a cloud's attributes to LAS dimensions: standard fields or extra bytes."""

import re
from collections.abc import Collection

import laspy
import numpy as np
from laspy.point.dims import DimensionInfo

from pointmend.io.attributes import (
    RGB_FIELDS,
    Fields,
    group_fields,
    make_unique_name,
    split_into_columns,
)
from pointmend.io.columns import normalize_name
from pointmend.io.metadata import describe_omissions

COORDINATE_DIMENSIONS = ("X", "Y", "Z")
# Starts the description of extra bytes whose attribute had to be renamed; the name follows.
ORIGINAL_NAME_PREFIX = "original "

_NORMAL_DIMENSIONS = ("NormalX", "NormalY", "NormalZ")  # as PDAL names them
_MAX_EXTRA_DIMENSIONS = 341  # one record describes them all
_MAX_TEXT_LENGTH = 31  # of a name or a description
_INDEX_SUFFIX_LENGTH = len("[340]")


def count_standard_matches(attributes: Fields, point_format: laspy.PointFormat) -> int:
    """Count the attributes that a point format stores exactly in standard dimensions.

    Args:
        attributes: Numeric arrays by name.
        point_format: Candidate format.

    Returns:
        The count.
    """
    dimensions = _match_standard_dimensions(attributes, point_format)
    return sum(_can_store(dimension, attributes[name]) for name, dimension in dimensions.items())


def assign_dimensions(header: laspy.LasHeader, attributes: Fields) -> tuple[Fields, list[str]]:
    """Assign each attribute to a dimension, and add extra bytes for those that have none.

    Args:
        header: Header whose extra dimensions are updated in place.
        attributes: Numeric arrays by name, each ``(N, ...)``, without ``color`` and ``measured``.

    Returns:
        The values by dimension name, and warnings about renamed or omitted attributes.
    """
    point_format = header.point_format
    # laspy writes through the buffer protocol, which forbids a colon in a field name.
    invalid_names = [name for name in point_format.extra_dimension_names if ":" in name]
    if invalid_names:
        header.remove_extra_dims(invalid_names)
    extra_count = len(list(point_format.extra_dimensions))
    unassigned = dict(attributes)
    fields = _assign_existing_extra_dimensions(header, unassigned)
    overflowing_names = []
    for name, dimension in _match_standard_dimensions(unassigned, point_format).items():
        if _can_store(dimension, unassigned[name]):
            fields[dimension.name] = unassigned.pop(name)
            continue
        overflowing_names.append(name)
        if dimension.name == "intensity" and unassigned[name].ndim == 1:
            fields["intensity"] = _quantize_intensity(unassigned[name])
    max_count = _MAX_EXTRA_DIMENSIONS - extra_count
    warnings = _add_extra_dimensions(header, unassigned, fields, overflowing_names, max_count)
    return fields, warnings


def _can_store(dimension: DimensionInfo, values: np.ndarray) -> bool:
    """Check whether a dimension represents ``values``, ``(N, ...)``, exactly or by its scale."""
    item_shape = () if dimension.num_elements == 1 else (dimension.num_elements,)
    if values.shape[1:] != item_shape:
        return False
    if dimension.is_scaled:
        return True
    if dimension.dtype is not None and np.can_cast(values.dtype, dimension.dtype):
        return True
    if dimension.kind == laspy.DimensionKind.FloatingPoint:
        return bool((values.astype(dimension.dtype).astype(values.dtype) == values).all())
    if values.dtype.kind == "f" and not (values == np.rint(values)).all():
        return False
    return bool(dimension.min <= values.min().item() and values.max().item() <= dimension.max)


def _match_standard_dimensions(
    attributes: Fields, point_format: laspy.PointFormat
) -> dict[str, DimensionInfo]:
    """Match attributes to standard dimensions by name, also one like ``scalar_Intensity``."""
    available = {
        normalize_name(dimension.name): dimension
        for dimension in point_format.standard_dimensions
        if dimension.name not in (*COORDINATE_DIMENSIONS, *RGB_FIELDS)
    }
    exact_names = set(point_format.dimension_names)
    names = attributes.keys() - set(point_format.extra_dimension_names)
    matches = {}
    for name in sorted(names, key=lambda name: (name not in exact_names, name)):
        key = normalize_name(name).removeprefix("scalar")
        if key in available:
            matches[name] = available.pop(key)
    return matches


def _assign_existing_extra_dimensions(header: laspy.LasHeader, unassigned: Fields) -> Fields:
    """Move attributes from ``unassigned`` to the header's extra bytes, and remove unfit ones."""
    dimensions = {dimension.name: dimension for dimension in header.point_format.extra_dimensions}
    fields: Fields = {}
    for name, source in group_fields(list(dimensions)).items():
        if isinstance(source, list):
            if name in unassigned and unassigned[name].shape[1:] == (len(source),):
                fields |= dict(zip(source, unassigned.pop(name).T, strict=True))
            continue
        if name not in unassigned and name.lower() == "normals":
            name = "normal"
        dimension = dimensions[source]
        is_unfit = name in unassigned and not _can_store(dimension, unassigned[name])
        if is_unfit or dimension.description.startswith(ORIGINAL_NAME_PREFIX):
            header.remove_extra_dims([source])
        elif name in unassigned:
            fields[source] = unassigned.pop(name)
    return fields


def _add_extra_dimensions(
    header: laspy.LasHeader,
    attributes: Fields,
    fields: Fields,
    overflowing_names: Collection[str],
    max_count: int,
) -> list[str]:
    """Add up to ``max_count`` columns to ``header`` and to ``fields``, and return warnings."""

    def sanitize_name(name: str) -> str:
        suffix_length = _INDEX_SUFFIX_LENGTH if attributes[name].ndim > 1 else 0
        return re.sub(r"[^ -~]|:", "_", name)[: _MAX_TEXT_LENGTH - suffix_length]

    point_format = header.point_format
    reserved_names = {*"xyz", *point_format.dimension_names, *(point_format.dtype().names or ())}
    columns = split_into_columns(attributes, _NORMAL_DIMENSIONS, sanitize_name, reserved_names)
    new_dimensions: list[laspy.ExtraBytesParams] = []
    warnings = []
    omitted = []
    for name, (column_names, values) in columns.items():
        if len(new_dimensions) + len(column_names) > max_count:
            omitted.append(name)
            continue
        is_renamed = len(column_names) == 1 and column_names[0] != name
        description = ORIGINAL_NAME_PREFIX + name
        if not (is_renamed and name.isascii() and len(description) <= _MAX_TEXT_LENGTH):
            description = ""
        for column_name, column in zip(column_names, values.T, strict=True):
            column_name = make_unique_name(column_name, fields)
            fields[column_name] = column
            new_dimensions.append(laspy.ExtraBytesParams(column_name, column.dtype, description))
        if name in overflowing_names:
            warnings.append(
                f"{name} does not fit LAS's standard field, so its exact values are in "
                f"{column_names[0]}."
            )
        elif is_renamed and not description:
            warnings.append(f"{name} is renamed to {column_names[0]}, to fit LAS.")
    if new_dimensions:
        header.add_extra_dims(new_dimensions)
    return warnings + describe_omissions("LAS", omitted)


def _quantize_intensity(values: np.ndarray) -> np.ndarray:
    """Scale ``values``, ``(N,)``, to uint16 from their range, extended to include 0 and 1."""
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    min_value = min(values.min(), 0)
    max_value = max(values.max(), 1)
    return np.rint((values - min_value) * (65535 / (max_value - min_value))).astype(np.uint16)
