"""The PLY header: its types, elements and properties."""

from dataclasses import dataclass, field
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np

from pointmend.io.attributes import deduplicate_names
from pointmend.io.coordinates import check_point_count
from pointmend.io.formats.records import check_line_endings

# PLY's name for each NumPy type code.
TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "uint16",  # Open3D's tensor API does not accept "ushort"
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
# Files also use NumPy's names, such as "float32".
_TYPE_CODES = {
    "ushort": "u2",
    **{name: code for code, name in TYPE_NAMES.items()},
    **{np.dtype(code).name: code for code in (*TYPE_NAMES, "i8", "u8", "f2")},
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_MAX_HEADER_LINES = 10_000


class Property(NamedTuple):
    """A scalar or a list in each row of an element.

    Attributes:
        name: Unique name within the element.
        dtype: Type of the scalar, or of the list's items.
        length_dtype: Type of the list's length; None for a scalar.
    """

    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None


@dataclass
class Element:
    """A table of a PLY file, such as its vertices.

    Attributes:
        name: Name in lower case.
        count: Row count that the header declares.
        is_text: Whether the file is ASCII.
        properties: Its columns, in file order.
    """

    name: str
    count: int
    is_text: bool
    properties: list[Property] = field(default_factory=list)

    @property
    def item_name(self) -> str:
        """The plural noun for its rows in messages."""
        return {"vertex": "points", "face": "faces"}.get(self.name, f"rows of {self.name}")

    @property
    def has_lists(self) -> bool:
        """Whether any property is a list."""
        return any(prop.length_dtype is not None for prop in self.properties)


def read_header(stream: BinaryIO) -> tuple[list[Element], list[str]]:
    """Read and validate a header.

    Args:
        stream: File at its start. It is left at the first row of data.

    Returns:
        The elements, of which one is ``vertex``, and the comments, which may be in any encoding.
    """
    elements: list[Element] = []
    comments = []
    byte_order = ""
    for line in _read_header_lines(stream):
        keyword, *words = line.split() or [""]
        keyword = keyword.lower()
        try:
            if keyword == "comment":
                comments.append(line[len("comment ") :])
            elif keyword == "format":
                byte_order = _BYTE_ORDERS[words[0].lower()]
            elif keyword == "element":
                is_text = byte_order == _BYTE_ORDERS["ascii"]
                elements.append(Element(words[0].lower(), int(words[1]), is_text))
            elif keyword == "property":
                elements[-1].properties.append(_parse_property(words, byte_order))
        except (LookupError, ValueError):
            raise ValueError(f"its header has an invalid line: {line[:80]!r}") from None
    if not byte_order:
        raise ValueError("its header has no format line")
    for element in elements:
        names = deduplicate_names(prop.name for prop in element.properties)
        element.properties = [
            prop._replace(name=name) for prop, name in zip(element.properties, names, strict=True)
        ]
        if element.name == "vertex" or element.count < 0:
            check_point_count(element.count)
    if not any(element.name == "vertex" for element in elements):
        raise ValueError("has no vertex element")
    return elements, comments


def _read_header_lines(stream: BinaryIO) -> list[str]:
    """Read the stripped lines before ``end_header``."""
    check_line_endings(stream)
    lines: list[str] = []
    for raw_line in islice(stream, _MAX_HEADER_LINES):
        line = raw_line.decode(errors="replace").strip()
        if line.lower().split()[:1] == ["end_header"]:
            return lines
        lines.append(line)
    if len(lines) == _MAX_HEADER_LINES and lines[0].lower() == "ply":
        raise ValueError(f"its header has over {_MAX_HEADER_LINES:,} lines")
    raise ValueError("is not a PLY file: its header has no end_header line")


def _parse_property(words: list[str], byte_order: str) -> Property:
    """Parse the words after ``property``. A name may contain spaces."""
    length_dtype = None
    if words[0].lower() == "list":
        length_dtype = np.dtype(byte_order + _TYPE_CODES[words[1].lower()])
        words = words[2:]
    type_name, first_word, *other_words = words
    dtype = np.dtype(byte_order + _TYPE_CODES[type_name.lower()])
    return Property(" ".join([first_word, *other_words]), dtype, length_dtype)
