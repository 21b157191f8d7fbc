"""A cloud's metadata as text, and warnings about data that a format cannot store."""

import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote, unquote

import numpy as np

from pointmend.structures import PointCloud

METADATA_KEYS = ("crs", "up", "viewpoint", "xy_unit", "length_unit")
# The entry of PointCloud.headers that maps a description of source content without a field in
# PointCloud to the suffixes of the formats that preserve it.
RESTRICTED_CONTENT_KEY = "only_in"

_COMMENT_PREFIX = "pointmend"
_MAX_COMMENT_LENGTH = 900  # Open3D stops at a line of 1,024 characters


def describe_omissions(
    format_name: str, names: Sequence[str], cloud: PointCloud | None = None
) -> list[str]:
    """Build the warning about data that a format cannot store.

    Args:
        format_name: Subject of the warning, such as ``"PLY"``.
        names: Omitted attributes and other content.
        cloud: Pass it if the format also omits the coordinate system and the viewpoint.

    Returns:
        One warning, or none if nothing is omitted.
    """
    names = [
        f"{name} (which points are filled in)" if name == "measured" else name for name in names
    ]
    if cloud is not None and cloud.crs is not None:
        names.append("the coordinate system")
    if cloud is not None and cloud.viewpoint is not None:
        names.append("the viewpoint")
    if not names:
        return []
    return [f"{format_name} cannot store the following, which is omitted: {', '.join(names)}."]


def serialize_metadata(cloud: PointCloud) -> dict[str, str]:
    """Convert a cloud's metadata to text, for formats that have no fields for it.

    Args:
        cloud: Any cloud.

    Returns:
        A string for each of ``METADATA_KEYS`` that is set.
    """
    metadata = {"crs": cloud.crs, "up": cloud.up, "length_unit": cloud.unit}
    if cloud.viewpoint is not None:
        metadata["viewpoint"] = " ".join(str(float(value)) for value in cloud.viewpoint)
    if cloud.degrees:
        metadata["xy_unit"] = "degree"
    return {key: str(text) for key, text in metadata.items() if text}


def apply_metadata(cloud: PointCloud, metadata: Mapping[str, str]) -> None:
    """Set a cloud's metadata in place: the inverse of ``serialize_metadata``.

    Args:
        cloud: Cloud to update.
        metadata: Strings by key. A malformed up axis or viewpoint is ignored.
    """
    cloud.crs = metadata.get("crs", cloud.crs)
    cloud.degrees |= metadata.get("xy_unit") == "degree"
    if re.fullmatch(r"\w{1,4}", metadata.get("length_unit", "")):
        cloud.unit = metadata["length_unit"]
    if re.fullmatch("-?[xyz]", metadata.get("up", "")):
        cloud.up = metadata["up"]
    if re.fullmatch(r"([-+.\de]+ ){2}[-+.\de]+", metadata.get("viewpoint", "")):
        cloud.viewpoint = np.array(metadata["viewpoint"].split(), float)


def encode_metadata_comments(cloud: PointCloud, format_name: str) -> tuple[list[str], list[str]]:
    """Encode a cloud's metadata as header comments.

    Args:
        cloud: Any cloud.
        format_name: Name of the format, for the warning.

    Returns:
        Short ASCII lines without a comment marker, and a warning if the cloud has a coordinate
        system, which other programs will not find.
    """
    comments = []
    for key, text in serialize_metadata(cloud).items():
        encoded = quote(text, safe='[]",:/()')
        for start in range(0, len(encoded), _MAX_COMMENT_LENGTH):
            chunk = encoded[start : start + _MAX_COMMENT_LENGTH]
            comments.append(f"{_COMMENT_PREFIX} {key} {chunk}")
    warning = (
        f"{format_name} has the coordinate system (CRS) only in a comment, which other programs "
        "ignore."
    )
    return comments, [warning] if cloud.crs else []


def apply_metadata_comments(cloud: PointCloud, comments: Iterable[str]) -> list[str]:
    """Set a cloud's metadata in place: the inverse of ``encode_metadata_comments``.

    Args:
        cloud: Cloud to update.
        comments: All comments of a header.

    Returns:
        The comments that are not metadata.
    """
    metadata: dict[str, str] = {}
    other_comments = []
    for comment in comments:
        words = comment.split()
        if len(words) == 3 and words[0] == _COMMENT_PREFIX:
            _, key, chunk = words
            metadata[key] = metadata.get(key, "") + chunk
        else:
            other_comments.append(comment)
    if metadata:
        apply_metadata(cloud, {key: unquote(text) for key, text in metadata.items()})
    return other_comments
