"""Selection of the x, y and z columns: by the user's choice, or by the columns' names."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from pointmend.errors import InputError


class ReadOptions(NamedTuple):
    """What the caller requests of a reader.

    Attributes:
        columns: The user's choice of x, y and z, each a name or an index from 1.
        with_attributes: False if only the points are used, so that a reader may skip the rest.
    """

    columns: tuple[str, ...] | None = None
    with_attributes: bool = True


class CoordinateColumns(NamedTuple):
    """The columns that hold the coordinates, and what their names imply.

    Attributes:
        indices: Column indices of x, y and z.
        up: The up axis, if the names imply one.
        degrees: Whether x and y are longitude and latitude.
        unit: The symbol of the length unit that the names state, if they agree on one.
    """

    indices: tuple[int, ...]
    up: str | None = None
    degrees: bool = False
    unit: str | None = None


def _compile_alternatives(patterns: str) -> re.Pattern[str]:
    """Compile the union of regular expressions that are separated by spaces."""
    return re.compile("|".join(patterns.split()))


_UNIT = _compile_alternatives(
    "m mm cm km [uµμ]m nm ft ftus usft feet foot inch(es)? met(er|re)s? deg(rees?)? dd"
)
_UNIT_ABBREVIATIONS = {"met": "m", "f|usft": "ft", "deg": "deg", "inch": "in", "[uµμ]m": "µm"}
_SURVEY_FOOT = re.compile("ftus|usft")
# Words that qualify a coordinate without naming its axis.
_QUALIFIER = _compile_alternatives(
    r"co?ord\w* koord\w* pos position points? pts? vertex vertices location loc xyz geom\w* value "
    r"axis in of wert cartesian world global local grid map utm wgs \d\d+ decimal gps field scalar "
    r"ellips\w* ortho\w* msl asl"
)
_EAST = _compile_alternatives("x eastings? east e rechts(wert)? ost(wert)? este? rw")
_NORTH = _compile_alternatives("y northings? north n hoch(wert)? nord(wert)? norte hw")
_LONGITUDE = _compile_alternatives("longitude long? lng")
_LATITUDE = _compile_alternatives("latitude lat")
_DEPTH = _compile_alternatives("depth down")
_HEIGHTS = [
    _compile_alternatives(r"elev\w* ele?v? rl reducedlevel level cota"),
    _compile_alternatives("alt(itude)? h(ö|oe|o|\ufffd)?he"),
    _compile_alternatives("height hgt ht h up u"),
]
# In order of preference, as a table may have both a ground elevation and a tree's height.
_VERTICAL_AXES = [re.compile("z"), *_HEIGHTS, _DEPTH]
_OTHER_QUANTITY = _compile_alternatives(
    r"n norm\w* nor v vel\w* acc\w* f force s sd std\w* sigma err\w* d delta disp\w* rot\w* q "
    r"scale size dir\w* o?id fid objectid index idx no nr num\w* name code label class\w* unnamed "
    r"t time\w* intensity i reflect\w* amplitude r g b red green blue rgba? colou?rs? alpha "
    r"nx ny nz measured range azimuth theta phi"
)
_GENERIC_NAME = re.compile(r"(v|x|var|col|column|field|c)?\d*")
_MAX_AXIS_NAME_WORDS = 16  # the search for families is quadratic in the word count
_MAX_CANDIDATES_PER_AXIS = 9  # bounds the search over all triples


def make_ambiguity_error(cause: str) -> ValueError:
    """Create the error for a file whose coordinate columns cannot be inferred.

    Args:
        cause: What is ambiguous.

    Returns:
        An error that recommends ``--columns``.
    """
    return ValueError(f"{cause}; choose x, y and z with --columns, by name or by number from 1")


def parse_columns(columns: Sequence[str | int] | str | None) -> tuple[str, ...] | None:
    """Validate the user's choice of coordinate columns.

    Args:
        columns: Three names or indices from 1, as a sequence or as one string with commas or
            spaces between them.

    Returns:
        Three distinct strings, or None if ``columns`` is None.
    """
    if columns is None:
        return None
    parts = columns.split("," if "," in columns else None) if isinstance(columns, str) else columns
    selection = tuple(str(part).strip() for part in parts)
    if len(selection) != 3 or len(set(selection)) != 3 or not all(selection):
        raise InputError(f"--columns needs three different names or numbers, got {columns!r}")
    return selection


def normalize_name(name: str) -> str:
    """Normalize a column name for comparison.

    Args:
        name: Column name.

    Returns:
        Its letters and digits, in lower case.
    """
    return re.sub(r"[\W_]", "", name.lower())


def is_generic_name(name: str) -> bool:
    """Check whether a column name is a placeholder.

    Args:
        name: Column name.

    Returns:
        True if it is empty or only numbers the column, like ``V1`` or ``Var2``.
    """
    return bool(_GENERIC_NAME.fullmatch(normalize_name(name)))


def names_other_quantity(name: str) -> bool:
    """Check whether a column name rules out a coordinate.

    Args:
        name: Column name.

    Returns:
        True for an id, a time, a normal, a color and the like.
    """
    if is_generic_name(name):
        return False
    return any(map(_OTHER_QUANTITY.fullmatch, _get_significant_words(name)[:2]))


def names_horizontal_axes(names: Sequence[str]) -> bool:
    """Check whether a header names both horizontal coordinates.

    Args:
        names: Column names.

    Returns:
        True if x and y, or longitude and latitude, are among them in any spelling.
    """
    axis_names = [_extract_axis_name(name) for name in names if name]
    return any(
        any(map(first.fullmatch, axis_names)) and any(map(second.fullmatch, axis_names))
        for first, second in ((_EAST, _NORTH), (_LONGITUDE, _LATITUDE))
    )


@lru_cache(maxsize=256)
def find_coordinates_by_name(names: tuple[str, ...]) -> CoordinateColumns | None:
    """Find x, y and z by any of their common names.

    Args:
        names: Names of all columns.

    Returns:
        The coordinate columns, or None if the names do not identify them.

    Raises:
        ValueError: The names identify several sets of coordinates.
    """
    if {"x", "y", "z"} <= set(names):
        return CoordinateColumns(tuple(map(names.index, "xyz")))
    indices = _find_xyz(names) or _find_axis_family(names) or _find_geographic_axes(names)
    return _describe_coordinates(names, indices) if indices else None


def resolve_coordinates(
    names: Sequence[str], selection: tuple[str, ...] | None
) -> CoordinateColumns | None:
    """Resolve the user's choice of columns or, without one, find them by name.

    Args:
        names: Names of all columns; empty strings for unnamed ones.
        selection: The result of ``parse_columns``.

    Returns:
        The coordinate columns, or None if there is no selection and the names do not identify them.

    Raises:
        ValueError: The selection is invalid, or the names are ambiguous or have different units.
    """
    if selection:
        indices = tuple(_find_selected_column(names, selector) for selector in selection)
        if len(set(indices)) < 3:
            raise ValueError(f"--columns {','.join(selection)} names one column twice")
        return _describe_coordinates(names, indices)
    coordinates = find_coordinates_by_name(tuple(names))
    if coordinates and not coordinates.degrees:
        coordinate_names = tuple(names[index] for index in coordinates.indices)
        if len(_collect_units(coordinate_names)) > 1:
            raise make_ambiguity_error(
                f"{', '.join(coordinate_names)} differ in their units, which distorts the shape"
            )
    return coordinates


def resolve_coordinate_fields(
    names: Sequence[str], selection: tuple[str, ...] | None = None
) -> CoordinateColumns:
    """Find the coordinates in a format whose fields all have names.

    Args:
        names: Names of all fields.
        selection: The result of ``parse_columns``. Fields named x, y and z take precedence.

    Returns:
        The coordinate fields.
    """
    has_xyz = {"x", "y", "z"} <= set(names)
    coordinates = resolve_coordinates(names, None if has_xyz else selection)
    if coordinates is None:
        raise make_ambiguity_error(
            f"needs the fields x, y and z, but has {', '.join(names) or 'none'}"
        )
    return coordinates


def contains_selected_names(names: Sequence[str], selection: tuple[str, ...]) -> bool:
    """Check whether a header contains the columns that the user chose by name.

    Args:
        names: Column names.
        selection: The result of ``parse_columns``.

    Returns:
        True if ``selection`` has at least one name, and each matches exactly one column.
    """
    selected_names = [selector for selector in selection if not selector.isdecimal()]
    return bool(selected_names) and all(
        _match_column_name(names, selector) is not None for selector in selected_names
    )


def _split_words(name: str) -> list[str]:
    """Split a name into lower-case words: ``"PointX_mm"`` gives point, x and mm."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[XYZ])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"(?:[^\W\d_]|\ufffd)+|\d+", spaced.lower())


def _split_words_without_unit(name: str) -> list[str]:
    """Split a name into words, without its unit and without text in brackets."""
    words = _split_words(re.sub(r"(?<=.)[(\[](?!\d[)\]]).*", "", name))
    return [word for word in words if not _UNIT.fullmatch(word)]


def _get_significant_words(name: str) -> list[str]:
    """Return the words that identify a column: for ``"X (Northing)"``, only northing."""
    words = _split_words(name)
    directions = [word for word in words if word in ("easting", "northing")]
    if directions and len(words) <= 3 and words[0] in "xy":
        return directions
    return _split_words_without_unit(name)


def _extract_axis_name(name: str) -> str:
    """Strip qualifiers and units: ``"UTM Easting (m)"`` gives easting, and ``"xcoord"`` gives x."""
    words = [word for word in _get_significant_words(name) if not _QUALIFIER.fullmatch(word)]
    return re.sub(r"^(pos|coord|point)(?=[xyz]$)|(?<=^[xyz])(pos|coord\w*)$", "", "".join(words))


def _extract_unit(name: str) -> str | None:
    """Return the abbreviated unit in a column name, if it has one."""
    unit = next(filter(_UNIT.fullmatch, reversed(_split_words(name)[1:])), None)
    if re.search(r"[(\[]in[)\]]|_in$", name):  # elsewhere, "in" is a preposition
        return "in"
    for pattern, abbreviation in _UNIT_ABBREVIATIONS.items():
        if unit and re.match(pattern, unit):
            return abbreviation
    return unit


@lru_cache(maxsize=256)
def _collect_units(names: tuple[str, ...]) -> set[str | None]:
    """Return the distinct units in column names."""
    return set(map(_extract_unit, names)) - {None}


def _select_closest_triple(*candidates: list[int]) -> tuple[int, ...] | None:
    """Select one index per axis, as close together as possible: a table may name an axis twice."""
    return min(
        product(*(indices[:_MAX_CANDIDATES_PER_AXIS] for indices in candidates)),
        key=lambda triple: (max(triple) - min(triple), triple != tuple(sorted(triple))),
        default=None,
    )


def _find_xyz(names: Sequence[str]) -> tuple[int, ...] | None:
    """Find the columns that are named x, y and z, apart from letter case and units."""
    stripped_names = ["".join(_get_significant_words(name)) for name in names]
    return _select_closest_triple(
        *([index for index, name in enumerate(stripped_names) if name == axis] for axis in "xyz")
    )


def _list_axis_families(names: Sequence[str]) -> list[tuple[int, ...]]:
    """List the triples whose names differ only in the axis: px to pz, or Points:0 to Points:2."""
    families: dict[tuple[str, ...], dict[str, int]] = {}
    for index, name in enumerate(names):
        words = _get_significant_words(name)
        if len(words) == 1 and len(words[0]) == 2:
            words = list(words[0])
        if len(words) > _MAX_AXIS_NAME_WORDS:
            continue
        for position, word in enumerate(words):
            stem = (*words[:position], *words[position + 1 :])
            is_component_index = word in "0123" and stem and all(map(_QUALIFIER.fullmatch, stem))
            is_axis = word in ("x", "y", "z") or is_component_index
            if is_axis and not any(map(_OTHER_QUANTITY.fullmatch, stem)):
                families.setdefault(stem, {}).setdefault(word, index)
    return [
        tuple(family[axis] for axis in axes)
        for family in families.values()
        for axes in ("xyz", "012", "123")
        if set(axes) == set(family)
    ]


def _find_axis_family(names: Sequence[str]) -> tuple[int, ...] | None:
    """Find the only family of axes or, of several, the only one that is named as a position."""
    families = _list_axis_families(names)
    if len(families) <= 1:
        return families[0] if families else None
    position_families = [
        family for family in families if _extract_axis_name(names[family[0]]) in ("x", "0", "1")
    ]
    if len(position_families) != 1:
        listing = " and ".join(", ".join(names[index] for index in family) for family in families)
        raise make_ambiguity_error(f"has several sets of coordinates: {listing}")
    return position_families[0]


def _find_geographic_axes(names: Sequence[str]) -> tuple[int, ...] | None:
    """Find easting and northing, or else longitude and latitude, and a vertical axis."""
    axis_names = [_extract_axis_name(name) for name in names]

    def find_matches(pattern: re.Pattern[str]) -> list[int]:
        return [index for index, name in enumerate(axis_names) if pattern.fullmatch(name)]

    vertical = next(filter(None, map(find_matches, _VERTICAL_AXES)), [])
    projected = _select_closest_triple(find_matches(_EAST), find_matches(_NORTH), vertical)
    return projected or _select_closest_triple(
        find_matches(_LONGITUDE), find_matches(_LATITUDE), vertical
    )


def _describe_coordinates(names: Sequence[str], indices: tuple[int, ...]) -> CoordinateColumns:
    """Derive the up axis and the units from the names of the coordinate columns."""
    x_name, y_name, z_name = (_extract_axis_name(names[index]) for index in indices)
    degrees = bool(_LONGITUDE.fullmatch(x_name) and _LATITUDE.fullmatch(y_name))
    degrees |= all(_extract_unit(names[index]) in ("deg", "dd") for index in indices[:2])
    is_projected = bool(x_name != "x" and _EAST.fullmatch(x_name) and _NORTH.fullmatch(y_name))
    is_geographic = degrees or is_projected
    length_names = tuple(names[index] for index in indices[2 if degrees else 0 :])
    units = _collect_units(length_names)
    unit = next(iter(units)) if len(units) == 1 else None
    if unit == "ft" and _SURVEY_FOOT.search(normalize_name(length_names[0])):
        unit = "ftUS"
    if _DEPTH.fullmatch(z_name):  # a camera's depth is not vertical
        return CoordinateColumns(indices, "-z" if is_geographic else None, degrees, unit)
    is_height = any(pattern.fullmatch(z_name) for pattern in _HEIGHTS)
    return CoordinateColumns(indices, "z" if is_geographic or is_height else None, degrees, unit)


def _match_column_name(names: Sequence[str], selector: str) -> int | None:
    """Find the only column that matches: exactly, else normalized, else without its unit."""
    for simplify in (str, normalize_name, lambda name: "".join(_split_words_without_unit(name))):
        key = simplify(selector)
        matches = [index for index, name in enumerate(names) if simplify(name) == key]
        if key and len(matches) == 1:
            return matches[0]
    return None


def _find_selected_column(names: Sequence[str], selector: str) -> int:
    """Return the index of the column that the user chose by name or by number from 1."""
    if not selector.isdecimal():
        index = _match_column_name(names, selector)
        if index is not None:
            return index
    elif 1 <= int(selector) <= len(names):
        return int(selector) - 1
    listing = f": {', '.join(names)}" if any(names) else ""
    raise ValueError(f"--columns asks for {selector}, but it has {len(names)} columns{listing}")
