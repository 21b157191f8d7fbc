"""Parsing tables of quoted scores: CSV, TSV, Markdown or LaTeX rows, typed or exported."""

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from pointmend import io
from pointmend.data.categories import get_category_name
from pointmend.io.formats.text.cells import is_missing, is_total, parse_float
from pointmend.metrics.lidar import LIDAR_SCORE_DEFINITIONS
from pointmend.metrics.scores import SCORE_NAMES

ALL_SCORE_NAMES = (*SCORE_NAMES, "fpd", *LIDAR_SCORE_DEFINITIONS)
HEADLINE_SCORE = "mean"  # stands for the benchmark's primary score

_MAX_FILE_BYTES = 1 << 20
_DELIMITERS = "\t;|,&"
_PERCENT_SCALE = 100
# These three tables map normalized headings to standard names.
_TEXT_COLUMNS = {
    **dict.fromkeys(("method", "methods", "model", "name", "network", "run"), "method"),
    **dict.fromkeys(("source", "paper", "reference", "citation"), "source"),
    **dict.fromkeys(("dataset", "data", "benchmark"), "dataset"),
    **dict.fromkeys(("split", "evaluation"), "split"),
    **dict.fromkeys(("note", "notes", "comment", "comments", "year", "venue"), "note"),
    "rows": "rows",
}
_SCORE_COLUMNS = {
    **{name.replace("_", ""): name for name in ALL_SCORE_NAMES},
    **dict.fromkeys(("mean", "avg", "average"), HEADLINE_SCORE),
    **dict.fromkeys(("f", "f1", "f1score"), "f_score"),
    "l1cd": "cd_l1",
    "l2cd": "cd_l2",
    "nc": "normal_consistency",
}
_CATEGORY_ALIASES = {"plane": "airplane", "couch": "sofa", "boat": "vessel", "motor": "motorbike"}

_TYPOGRAPHIC_CHARACTERS = str.maketrans({"\N{SCRIPT SMALL L}": "l", "³": "^3", "⁴": "^4"})
_DASHES = "-\N{EN DASH}\N{EM DASH}"
# A scale in a heading, such as "x1000", "(10^3)" or "*1e-4".
_SCALE_PATTERN = re.compile(
    r"(?:[x\N{MULTIPLICATION SIGN}*]|(?<=\())\s*"
    r"(?:(?:10\^|1e)\{?(?P<exponent>[-+]?\d)\}?|(?P<factor>1[0,]*))(?![\d^])",
    re.IGNORECASE,
)
_F_SCORE_THRESHOLD_PATTERN = re.compile(r"@\s*(?:1\s*%|0?[.,]01)(?!\d)")
_NUMERIC_CELL_PATTERN = re.compile(r"[\W_]*\d")


class QuotedValue(NamedTuple):
    """One number of a quoted table.

    Attributes:
        value: The number as written.
        scale: The factor by which the score was multiplied. None is the report's own.
        text: The digits as written.
    """

    value: float
    scale: float | None
    text: str


class Quote(NamedTuple):
    """One row of a quoted table.

    Attributes:
        method: The method's name.
        metadata: Those of ``source``, ``dataset``, ``split``, ``rows`` and ``note`` that are given.
        scores: By score name, or ``HEADLINE_SCORE``.
        category_scores: The headline score, by normalized category name.
        location: The file and line, for error messages.
    """

    method: str
    metadata: dict[str, str]
    scores: dict[str, QuotedValue]
    category_scores: dict[str, QuotedValue]
    location: str


def normalize_name(text: str) -> str:
    """Reduce a name to a form that is the same for all its spellings.

    Args:
        text: The name of a column, category, split or dataset.

    Returns:
        Its letters and digits in lower case, or the standard name if it is a category's alias.
    """
    compact = re.sub(r"[\W_]+", "", normalize("NFKD", text).lower())
    return get_category_name(_CATEGORY_ALIASES.get(compact, compact))


def _parse_heading(heading: str) -> tuple[str, float | None]:
    """Return a column's normalized name, and the scale that its heading states, if any."""
    heading = _F_SCORE_THRESHOLD_PATTERN.sub("", heading.translate(_TYPOGRAPHIC_CHARACTERS))
    match = _SCALE_PATTERN.search(heading)
    if match is None:
        return normalize_name(heading), _PERCENT_SCALE if "%" in heading else None
    if match["exponent"]:
        scale = 10.0 ** abs(int(match["exponent"]))  # papers mean the same by 10^3 and 10^-3
    else:
        scale = float(match["factor"].replace(",", ""))
    return normalize_name(heading[: match.start()]), scale


def _find_header(lines: list[str]) -> tuple[int, str]:
    """Return the index of the first line that has a method column, and its delimiter."""
    for line_index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            headings = [cell for cell in cells if cell]
            names = [_TEXT_COLUMNS.get(normalize_name(heading)) for heading in headings]
            if len(headings) > 1 and "method" in names:
                return line_index, delimiter
    raise ValueError("needs a header with a column named method, such as: method,CD-L1,F-score")


def _split_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of the header, and then of each line below it."""
    lines = text.splitlines(keepends=True)
    header_index, delimiter = _find_header(lines)
    reader = csv.reader(lines[header_index:], delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        # Two backslashes end a LaTeX row.
        cleaned = [" ".join(cell.split()).removesuffix("\\\\").strip() for cell in cells]
        yield header_index + reader.line_num, cleaned


def _resolve_headings(header: list[str], rows: list[list[str]]) -> list[str]:
    """Rename the unknown columns without numbers to ``note``, and reject duplicate columns."""
    headings = []
    for index, heading in enumerate(header):
        name, _ = _parse_heading(heading)
        cells = [row[index] for row in rows if index < len(row)]
        is_known = name in _SCORE_COLUMNS or name in _TEXT_COLUMNS
        is_numeric = any(_NUMERIC_CELL_PATTERN.match(cell) for cell in cells)
        headings.append(heading if is_known or is_numeric else "note")
    names = [_parse_heading(heading)[0] for heading in headings]
    names = [_SCORE_COLUMNS.get(name) or _TEXT_COLUMNS.get(name, name) for name in names if name]
    for name in names:
        if name != "note" and names.count(name) > 1:
            raise ValueError(f"has two columns for {name}")
    return headings


def _is_data_row(cells: list[str]) -> bool:
    """Return False for a horizontal rule, a comment, a row of totals or a row of one cell."""
    filled = [cell for cell in cells if cell.strip(":-=")]
    return len(filled) > 1 and not filled[0].startswith("#") and not is_total(filled[0])


def _parse_value(cell: str, scale: float | None, heading: str) -> QuotedValue | None:
    """Parse a number, without its deviation and footnote marks. Return None for an empty cell."""
    text = re.split(r"±|\+/-", cell)[0].strip("*†‡ '")
    if is_missing(text) or not text.strip(_DASHES):
        return None
    if text.endswith("%"):
        text = text.removesuffix("%").strip()
        scale = _PERCENT_SCALE
    try:
        value = parse_float(text, "," in text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ValueError(f"{heading} needs a number of at least 0, got {cell!r}")
    return QuotedValue(value, scale, re.sub(r"^\.", "0.", text.replace(",", ".")))


def _parse_row(headings: list[str], cells: list[str], location: str) -> Quote:
    """Sort one row's cells into metadata, scores and category scores."""
    if any(cells[len(headings) :]):
        raise ValueError("has more cells than the header; quote a cell that has a comma in it")
    metadata = {}
    scores = {}
    category_scores = {}
    for column_index, (heading, cell) in enumerate(zip(headings, cells, strict=False)):
        name, scale = _parse_heading(heading)
        if name in _TEXT_COLUMNS:
            metadata[_TEXT_COLUMNS[name]] = cell
        elif name:
            value = _parse_value(cell, scale, heading)
            if value and name in _SCORE_COLUMNS:
                scores[_SCORE_COLUMNS[name]] = value
            elif value:
                category_scores[name] = value
        elif cell and column_index > 0:  # the first column may hold row numbers
            raise ValueError(f"{cell!r} is in a column without a heading")
    method = metadata.pop("method", "")
    if not method:
        raise ValueError("names no method")
    metadata = {name: text for name, text in metadata.items() if text}
    return Quote(method, metadata, scores, category_scores, location)


def parse_quotes(text: str, file_name: str = "") -> list[Quote]:
    """Parse a table of quoted scores. Lines above its header are skipped.

    Args:
        text: The table. Its header needs a ``method`` column, and determines the delimiter.
        file_name: For ``Quote.location``.

    Returns:
        One quote for each data row.

    Raises:
        ValueError: If the table is malformed, or has no data row.
    """
    (_, header), *numbered_rows = _split_rows(text)
    numbered_rows = [row for row in numbered_rows if row[1] != header]
    headings = _resolve_headings(header, [cells for _, cells in numbered_rows])
    quotes = []
    for line, cells in numbered_rows:
        if _is_data_row(cells):
            try:
                quotes.append(_parse_row(headings, cells, f"{file_name}: line {line}"))
            except ValueError as error:
                raise ValueError(f"line {line}: {error}") from None
    if not quotes:
        raise ValueError("has no row of scores below its header")
    return quotes


def read_quotes(path: Path) -> list[Quote]:
    """Read a file of quoted scores.

    Args:
        path: A UTF-8 file of at most 1 MB, in a format that ``parse_quotes`` accepts.

    Returns:
        One quote for each data row.

    Raises:
        InputError: If the file is unreadable or malformed.
    """
    with io.wrap_read_errors(path):
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError("is larger than 1 MB; expected a small CSV file of quoted scores")
        try:
            text = path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError("is not UTF-8 text; save it as CSV UTF-8") from None
        return parse_quotes(text, str(path))
