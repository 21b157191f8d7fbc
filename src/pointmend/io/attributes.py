"""Conversion between a file's fields and a cloud's attributes.

A field is a named array as a file stores it, such as ``red``. An attribute may combine several
fields, as ``color`` does.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pointmend.io.columns import normalize_name
from pointmend.io.coordinates import sample_rows
from pointmend.structures.cloud import convert_colors

Fields = dict[str, np.ndarray]  # by name, each (N, ...)

RGB_FIELDS = ("red", "green", "blue")
NORMAL_FIELDS = ("nx", "ny", "nz")
_RESERVED_NAMES = ("color", "normal", "measured")
# Normalized names of three scalar fields that form an attribute, in order of preference.
_COMPONENT_NAMES = {
    "color": [
        *([stem + part for part in RGB_FIELDS] for stem in ("", "diffuse", "color", "colour")),
        *([stem + part for part in "rgb"] for stem in ("", "color", "colour")),
        *([stem + part for part in "012"] for stem in ("rgb", "rgba", "colors", "color")),
        ["rf", "gf", "bf"],
    ],
    "normal": [
        *([stem + part for part in "xyz"] for stem in ("n", "normal", "normals", "nornormal")),
        *([stem + part for part in "012"] for stem in ("normals", "normal")),
    ],
}
# Lower-case names of one vector field that is an attribute.
_VECTOR_ALIASES = {
    **dict.fromkeys(("color", "colors", "colour", "colours", "rgb", "rgba"), "color"),
    **dict.fromkeys(("normal", "normals"), "normal"),
}
_UNIT_LENGTH_TOLERANCE = 0.02
_MIN_UNIT_LENGTH_FRACTION = 0.9


class AttributeColumns(NamedTuple):
    """An attribute as scalar columns of a file.

    Attributes:
        names: One name per column.
        values: The columns, ``(N, len(names))``.
    """

    names: list[str]
    values: np.ndarray


def make_unique_name(name: str, used_names: Collection[str]) -> str:
    """Append underscores to a name until it is unused.

    Args:
        name: Preferred name.
        used_names: Names to avoid.

    Returns:
        A name that is not in ``used_names``.
    """
    while name in used_names:
        name += "_"
    return name


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Make column names unique and non-empty.

    Args:
        names: One name per column.

    Returns:
        The names. An empty or repeated one gets its column number, as in ``column_4``.
    """
    unique_names: dict[str, None] = {}  # an ordered set
    for column_number, name in enumerate(names, 1):
        if not name or name in unique_names:
            name = make_unique_name(f"{name or 'column'}_{column_number}", unique_names)
        unique_names[name] = None
    return list(unique_names)


def group_fields(names: Sequence[str]) -> dict[str, str | list[str]]:
    """Group the scalar fields that are components of one attribute.

    Args:
        names: Field names.

    Returns:
        For each attribute, in file order, the name of its only field or a list of its components,
        such as ``red``, ``green`` and ``blue``, or ``a[0]`` and ``a[1]``.
    """
    # The shortest name comes last and takes precedence: "red" over "red_".
    original_names = {normalize_name(name): name for name in sorted(names, key=len)[::-1]}
    components: dict[str, list[str]] = {}
    for attribute, spellings in _COMPONENT_NAMES.items():
        spelling = next((parts for parts in spellings if {*parts} <= original_names.keys()), None)
        if spelling and attribute not in names:
            components[attribute] = [original_names[part] for part in spelling]
    attribute_of_field = {
        name: attribute for attribute, parts in components.items() for name in parts
    }

    name_set = set(names)
    for name in names:
        if not name.endswith("[0]") or name in attribute_of_field:
            continue
        stem = name.removesuffix("[0]")
        if stem not in name_set and stem not in components:
            components[stem] = _list_indexed_names(stem, name_set)
            attribute_of_field |= dict.fromkeys(components[stem], stem)

    groups: dict[str, str | list[str]] = {}
    for name in names:
        if name in attribute_of_field:
            groups[attribute_of_field[name]] = components[attribute_of_field[name]]
        else:
            groups[name] = name
    return groups


def _list_indexed_names(stem: str, names: Collection[str]) -> list[str]:
    """List ``stem[0]``, ``stem[1]`` and so on, up to the first that is not in ``names``."""
    indexed_names: list[str] = []
    while f"{stem}[{len(indexed_names)}]" in names:
        indexed_names.append(f"{stem}[{len(indexed_names)}]")
    return indexed_names


def build_attributes(fields: Mapping[str, np.ndarray]) -> Fields:
    """Convert a file's fields to attributes.

    Args:
        fields: Arrays by name, each ``(N, ...)``.

    Returns:
        Contiguous arrays in native byte order. ``color``, ``normal`` and ``measured`` have the
        shapes and dtypes that ``PointCloud`` documents; any other field of such a name is renamed.
    """
    attributes: Fields = {}
    for name, values in _stack_components(fields):
        values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
        role = _VECTOR_ALIASES.get(name.lower()) if values.dtype.kind in "fiu" else None
        if role in attributes or (role != name and role in fields):
            role = None
        if role == "color" and values.shape[1:] in ((3,), (4,)):
            colors = infer_color_range(values)
            attributes["color"] = np.ascontiguousarray(colors[:, :3])
            if colors.shape[1] == 4:
                attributes[make_unique_name("alpha", fields)] = colors[:, 3].copy()
        elif role == "normal" and values.shape[1:] == (3,):
            attributes["normal"] = values
        elif name == "measured" and _is_binary_mask(values):
            attributes[name] = values.astype(bool, copy=False)
        else:
            unreserved_name = make_unique_name(name, _RESERVED_NAMES)
            attributes[make_unique_name(unreserved_name, attributes)] = values
    return attributes


def _stack_components(fields: Mapping[str, np.ndarray]) -> Iterable[tuple[str, np.ndarray]]:
    """Yield names and arrays, with each group of components stacked at its first component."""
    scalar_names = [
        name for name, values in fields.items() if values.ndim == 1 and values.dtype.kind in "fiu"
    ]
    groups = {
        parts[0]: (attribute, parts)
        for attribute, parts in group_fields(scalar_names).items()
        if isinstance(parts, list)
    }
    grouped_names = {name for _, parts in groups.values() for name in parts}
    for name, values in fields.items():
        if name in groups:
            attribute, parts = groups[name]
            yield attribute, np.stack([fields[part] for part in parts], 1)
        elif name not in grouped_names:
            yield name, values


def _is_binary_mask(values: np.ndarray) -> bool:
    """Check whether ``values`` is ``(N,)`` and contains only 0 and 1."""
    return (
        values.ndim == 1
        and values.dtype.kind in "bfiu"
        and not ((values != 0) & (values != 1)).any()
    )


def infer_color_range(colors: np.ndarray) -> np.ndarray:
    """Convert colors to the dtype whose range they use: many files keep 8 bits in a wider type.

    Args:
        colors: Numbers, ``(N, 3)`` or ``(N, 4)``.

    Returns:
        Colors of the same shape, as uint8, uint16 or floats from 0 to 1.
    """
    if colors.dtype == np.uint8 or not colors.size:
        return colors
    max_value = np.fmax.reduce(colors, axis=None)
    if colors.dtype.kind == "f":
        if not max_value >= 2:  # processing often overshoots 1 slightly
            return colors
        if (np.rint(colors) != colors).any():
            return colors / (255 if max_value < 256 else 65535)
    if colors.dtype.kind != "u":
        colors = colors.clip(0, None)
    return colors.astype(np.uint8 if max_value <= 255 else np.uint16, copy=False)


def infer_column_names(columns: Mapping[int, np.ndarray]) -> dict[int, str]:
    """Recognize normals and colors among unnamed columns by their values.

    Args:
        columns: Columns by index, each ``(N,)``.

    Returns:
        A field name for the index of each recognized column.
    """
    samples = {
        index: sample_rows(values)
        for index, values in columns.items()
        if values.dtype.kind in "fiu"
    }
    names: dict[int, str] = {}
    for field_names, matches in (
        (NORMAL_FIELDS, _are_unit_vectors),
        (RGB_FIELDS, _are_8_bit_colors),
        (RGB_FIELDS, _are_float_colors),
    ):
        if field_names[0] not in names.values():
            unnamed = {index: values for index, values in samples.items() if index not in names}
            start = _find_column_triple(unnamed, matches)
            if start is not None:
                names.update(enumerate(field_names, start))
    return names


def _find_column_triple(
    columns: Mapping[int, np.ndarray], matches: Callable[[np.ndarray], bool]
) -> int | None:
    """Find the first of three adjacent columns whose stack, ``(N, 3)``, satisfies ``matches``."""
    with np.errstate(all="ignore"):
        starts = [
            start
            for start in columns
            if start + 1 in columns
            and start + 2 in columns
            and matches(np.stack([columns[start + offset] for offset in range(3)], 1) * 1.0)
        ]
    if not starts:
        return None
    start = starts[0]
    # Of four matching columns, the last is alpha or a label only if it has few distinct values.
    if start + 1 in starts:
        return start + (len(np.unique(columns[start + 3])) > len(np.unique(columns[start])) / 2)
    return start


def _are_unit_vectors(vectors: np.ndarray) -> bool:
    """Check whether nearly all nonzero rows of ``vectors``, ``(N, 3)``, have length 1."""
    lengths = np.linalg.norm(vectors, axis=1)
    unit_count = np.sum(np.abs(lengths - 1) < _UNIT_LENGTH_TOLERANCE)
    return bool(unit_count > _MIN_UNIT_LENGTH_FRACTION * np.sum(lengths > 0))


def _are_8_bit_colors(values: np.ndarray) -> bool:
    """Check whether ``values``, ``(N, 3)``, are integers from 0 to 255, and some exceed 1."""
    return bool((values == np.rint(values)).all() and values.min() >= 0 and 1 < values.max() <= 255)


def _are_float_colors(values: np.ndarray) -> bool:
    """Check whether ``values``, ``(N, 3)``, are from 0 to 1, and some are fractions."""
    return bool(values.min() >= 0 and values.max() <= 1 and (values != np.rint(values)).any())


def _replace_non_ascii(name: str) -> str:
    """Replace spaces and characters outside printable ASCII with underscores."""
    return re.sub(r"[^!-~]", "_", name)


def split_into_columns(
    attributes: Fields,
    normal_names: Sequence[str] = NORMAL_FIELDS,
    sanitize_name: Callable[[str], str] = _replace_non_ascii,
    reserved_names: Collection[str] = ("x", "y", "z"),
) -> dict[str, AttributeColumns]:
    """Convert attributes to scalar columns with unique names: the inverse of ``build_attributes``.

    Args:
        attributes: Arrays by name, each ``(N, ...)``.
        normal_names: The format's names for the components of ``normal``.
        sanitize_name: Makes an attribute's name valid in the format.
        reserved_names: Names that no column may get.

    Returns:
        The columns of each attribute. Booleans become uint8.
    """
    standard_names = {"color": list(RGB_FIELDS), "normal": list(normal_names)}
    used_names = set(reserved_names)
    for name in standard_names.keys() & attributes.keys():
        used_names.update(standard_names[name])
    columns = {}
    for name, values in attributes.items():
        table = values.reshape(len(values), -1)
        if table.dtype == bool:
            table = table.view(np.uint8)
        stem = make_unique_name(sanitize_name(name) or "_", used_names)
        if values.ndim == 1:
            column_names = [stem]
        else:
            column_names = [f"{stem}[{index}]" for index in range(table.shape[1])]
        columns[name] = AttributeColumns(standard_names.get(name, column_names), table)
        used_names |= {stem, *column_names}
    return columns


def select_numeric(attributes: Fields) -> tuple[Fields, list[str]]:
    """Select the attributes that a binary format can store.

    Args:
        attributes: Arrays by name.

    Returns:
        The boolean, integer and floating-point attributes, with float16 widened to float32, and
        the names of the others.
    """
    numeric = {
        name: values.astype(np.float32) if values.dtype == np.float16 else values
        for name, values in attributes.items()
        if values.dtype.kind in "bfiu" and values.itemsize <= 8 and values.size
    }
    return numeric, [name for name in attributes if name not in numeric]


def quantize_colors(attributes: Fields, format_name: str) -> tuple[Fields, list[str]]:
    """Convert the attribute ``color``, if there is one, to uint8.

    Args:
        attributes: Arrays by name.
        format_name: Name of the format, for the warning.

    Returns:
        The attributes, and a warning if the conversion loses precision.
    """
    colors = attributes.get("color")
    if colors is None or colors.dtype == np.uint8:
        return attributes, []
    quantized = convert_colors(colors, np.uint8)
    original_sample = sample_rows(colors)
    restored_sample = convert_colors(sample_rows(quantized), colors.dtype.type)
    is_exact = np.allclose(restored_sample, original_sample, rtol=0, atol=1e-5)
    is_shifted_8_bit = colors.dtype == np.uint16 and not (original_sample & 255).any()
    warning = f"color is rounded to 8 bits, as programs expect of {format_name}."
    return attributes | {"color": quantized}, [] if is_exact or is_shifted_8_bit else [warning]
