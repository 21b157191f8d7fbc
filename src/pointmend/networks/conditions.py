"""The conditions and input attributes that have a fixed meaning: categories, normals, colors."""

from collections.abc import Sequence

import numpy as np

from pointmend.errors import InputError
from pointmend.structures.cloud import PointCloud, convert_colors

CATEGORY = "category"
_SINGULAR_NAMES = {"normals": "normal", "colors": "color"}


def get_attribute_name(input_name: str) -> str:
    """Return the attribute of a ``PointCloud`` that provides an input of a network.

    Args:
        input_name: One of its ``conditions`` or ``input_attributes``.

    Returns:
        ``"normal"`` for ``"normals"``, ``"color"`` for ``"colors"``, and else ``input_name``.
    """
    return _SINGULAR_NAMES.get(input_name, input_name)


def read_point_input(
    cloud: PointCloud, name: str, rotation: np.ndarray, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Read a per-point input of a network from the attributes of a scan.

    Args:
        cloud: The scan.
        name: One of the network's ``conditions`` or ``input_attributes``.
        rotation: Rotates row vectors into the network's frame, ``(3, 3)``.
        rows: The N points to read.

    Returns:
        ``(N, C)`` float32. Normals are rotated, and colors are scaled to the range 0 to 1.

    Raises:
        InputError: The scan lacks the attribute, or it is not finite.
    """
    attribute_name = get_attribute_name(name)
    if attribute_name not in cloud.attributes:
        raise InputError(f"the network needs {name!r}, and the scan has no such attribute")
    values = cloud.attributes[attribute_name][rows]
    if values.dtype.kind not in "fiub" or not np.isfinite(values).all():
        raise InputError(f"the network needs {name!r}, and not all its values are finite numbers")
    if attribute_name == "normal":
        values = values @ rotation
    elif attribute_name == "color":
        values = convert_colors(values, np.float32)
    return values.reshape(len(values), -1).astype(np.float32)


def find_category_index(name: str, category_names: Sequence[str]) -> int:
    """Look up the value of the condition ``category``.

    Args:
        name: The name of a category.
        category_names: The network's categories.

    Returns:
        The index of ``name`` in ``category_names``.

    Raises:
        InputError: The network does not have that category.
    """
    if not category_names:
        raise InputError(
            f"the category {name!r} needs an index; set category_names on the network, or pass "
            "an integer"
        )
    if name not in category_names:
        raise InputError(
            f"the network is conditioned on the categories {', '.join(category_names)}, "
            f"got {name!r}"
        )
    return category_names.index(name)
