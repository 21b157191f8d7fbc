"""The syntax of camera files: JSON, YAML, XML and plain text, parsed into one kind of tree."""

import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

_NUMBER_PATTERN = r"[-+\u2212]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(_NUMBER_PATTERN)
_COMMENT_LINE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_VALUE_SEPARATOR = re.compile(r"""[\s,;|\[\]()"']+""")
_KEY_AND_VALUE = re.compile(r'\s*"?([^\W\d][\w .]*+)"?\s*[=:,;\t](.*?)(?:\s[#;]\s.*)?$')
_TABLE_HEADER = re.compile(r"^(?=.*\bfx\b)(?=.*\bfy\b)[^=:]*$", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_SPACED_NUMBERS = re.compile(r"\d(?:[ \t]*;[ \t]*|[ \t]+)[-\d]")
_COLMAP_LINE = re.compile(r"\d+ ([A-Z_]+) (\d+) (\d+) (.+)")
# The parameters of COLMAP's camera models.
_COLMAP_PARAMETERS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "FOV": "fx fy cx cy distortion",
}
_PINCAM_KEYS = ("width", "height", "fx", "fy", "cx", "cy")  # ARKitScenes


def parse_camera_file(path: Path) -> Any:
    """Parse a camera file. Its suffix selects YAML and XML; any other file is JSON or plain text.

    Args:
        path: UTF-8 file.

    Returns:
        Nested dictionaries and lists. Numbers may be strings.

    Raises:
        ValueError: The syntax is invalid.
    """
    text = path.read_text("utf-8-sig")
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return _parse_yaml(text)
    if suffix == ".xml":
        try:
            return _convert_element(ElementTree.fromstring(text))
        except ElementTree.ParseError as error:
            raise ValueError(f"is not valid XML: {error}") from error
    if suffix == ".json" or re.match(r"[\s\[]*\{", text):
        return split_numbers(text) or json.loads(text)
    content = _parse_plain_text(_COMMENT_LINE.sub("", text))
    if suffix == ".pincam" and isinstance(content, list) and len(content) == len(_PINCAM_KEYS):
        return dict(zip(_PINCAM_KEYS, content, strict=True))
    return content


def split_numbers(text: str) -> list[str] | None:
    """Split a text that consists of numbers, with any separators and brackets.

    Args:
        text: Any text.

    Returns:
        The numbers, in a form that ``float`` accepts. None if the text has anything else.
    """
    words = [word for word in _VALUE_SEPARATOR.split(text) if word]
    if not words or not all(map(_NUMBER.fullmatch, words)):
        return None
    return [word.replace("\u2212", "-") for word in words]


def _parse_yaml(text: str) -> Any:
    """Parse the first document, as a dump of a ROS topic has one for each message."""
    import yaml

    text = re.sub(r"\A%YAML:.*", "", text)  # OpenCV's directive is not valid YAML
    try:
        # BaseLoader builds only strings, lists and dictionaries, and ignores OpenCV's tags.
        return next(filter(None, yaml.load_all(text, yaml.BaseLoader)), {})
    except yaml.YAMLError as error:
        raise ValueError(f"is not valid YAML: {' '.join(str(error).split())}") from error


def _convert_element(element: ElementTree.Element) -> Any:
    """Convert an element of OpenCV's XML to a dictionary, or a leaf to its text."""
    if len(element):
        return {child.tag: _convert_element(child) for child in element}
    return (element.text or "").strip()


def _parse_plain_text(text: str) -> Any:
    """Parse bare numbers, COLMAP's cameras.txt, a table with a header, or one key on each line."""
    if "." not in text and _SPACED_NUMBERS.search(text):
        text = _DECIMAL_COMMA.sub(".", text)  # commas are not the separators
    lines = [line.strip() for line in text.splitlines() if _VALUE_SEPARATOR.sub("", line)]
    colmap_matches = list(filter(None, map(_COLMAP_LINE.fullmatch, lines)))
    if colmap_matches:
        return [_parse_colmap_camera(*match.groups()) for match in colmap_matches]
    header_index = next(
        (index for index, line in enumerate(lines) if _TABLE_HEADER.search(line)), -1
    )
    if 0 <= header_index < len(lines) - 1:
        names = _split_table_row(lines[header_index])
        rows = [
            cells for cells in map(_split_table_row, lines) if any(map(_NUMBER.fullmatch, cells))
        ]
        return [dict(zip(names, row, strict=True)) for row in rows if len(row) == len(names)]
    fields = {
        match[1]: match[2].strip(' \t",;') for match in map(_KEY_AND_VALUE.match, lines) if match
    }
    if any(map(split_numbers, fields.values())):
        return fields
    first_index = next((index for index, line in enumerate(lines) if split_numbers(line)), 0)
    return split_numbers("\n".join(lines[first_index:])) or {}  # below any title


def _split_table_row(line: str) -> list[str]:
    """Split a line at its first kind of separator."""
    separator = next((candidate for candidate in ";|\t," if candidate in line), None)
    return [cell.strip(' "') for cell in line.split(separator)]


def _parse_colmap_camera(model: str, width: str, height: str, values: str) -> dict[str, Any]:
    """Name the values of a line of COLMAP's cameras.txt."""
    if model not in _COLMAP_PARAMETERS:
        raise ValueError(f"has the unsupported camera model {model}")
    names = _COLMAP_PARAMETERS[model].split()
    parameters = [float(value) for value in values.split()]
    if len(parameters) != len(names):
        raise ValueError(f"{model} needs {len(names)} parameters, got {len(parameters)}")
    fields: dict[str, Any] = dict(zip(names, parameters, strict=True))
    for name in ("cx", "cy"):
        fields[name] -= 0.5  # COLMAP's first pixel is centered at 0.5
    return fields | {"model": model, "width": width, "height": height}
