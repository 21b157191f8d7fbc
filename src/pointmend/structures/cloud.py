"""Point clouds with per-point attributes and file metadata."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pointmend.structures.camera import Camera


@dataclass
class PointCloud:
    """Points with their attributes and metadata.

    Attributes:
        points: Coordinates, ``(N, 3)``.
        attributes: Per-point arrays by name, each ``(N, ...)`` and of any dtype. ``color`` is
            ``(N, 3)``, from 0 to 255 as uint8, to 65,535 as uint16 and to 1 as floats. ``normal``
            is ``(N, 3)``. ``measured`` is ``(N,)``, and false for points that were filled in.
        crs: The coordinate reference system, as WKT or as ``"EPSG:32632"``, if the file names one.
        up: The up axis, such as ``"z"`` or ``"-y"``, if the format defines one.
        viewpoint: The sensor position, ``(3,)``, if the file stores one.
        degrees: Whether x is longitude and y is latitude, in degrees. z is then a height.
        headers: What each format needs to write the cloud back unchanged, by format name. Nothing
            in it depends on the count or order of the points.
        camera: The intrinsics, if the points come from a depth image. They are then in its frame.
        unit: The length unit, if the file states it: a symbol such as ``"m"``, ``"mm"``, ``"ft"``,
            ``"ftUS"`` or ``"in"``. For a cloud in ``degrees``, it is the unit of the heights.
    """

    points: np.ndarray
    attributes: dict[str, np.ndarray] = field(default_factory=dict)
    crs: str | None = None
    up: str | None = None
    viewpoint: np.ndarray | None = None
    degrees: bool = False
    headers: dict[str, Any] = field(default_factory=dict, repr=False)
    camera: Camera | None = None
    unit: str | None = None

    def __len__(self) -> int:
        return len(self.points)

    @property
    def usable_mask(self) -> np.ndarray | None:
        """A mask, ``(N,)``, that is false where LAS's flag ``withheld`` is set; None without it.

        The LAS standard keeps such points in the file, and excludes them from processing.
        """
        withheld = self.attributes.get("withheld")
        if withheld is None or withheld.ndim != 1 or withheld.dtype.kind not in "fiub":
            return None
        return withheld == 0

    def colors_as(self, dtype: type[np.generic]) -> np.ndarray | None:
        """Convert the attribute ``color`` to the value range of a dtype.

        Args:
            dtype: ``np.uint8``, ``np.uint16`` or a floating-point type.

        Returns:
            The colors, ``(N, 3)``, or None if the cloud has none.
        """
        colors = self.attributes.get("color")
        return None if colors is None else convert_colors(colors, dtype)


def convert_colors(colors: np.ndarray, dtype: type[np.generic]) -> np.ndarray:
    """Convert colors to the value range of another dtype.

    Args:
        colors: Colors of any shape: up to 1 as floats, to 65,535 as uint16 and to 255 as any other
            integer type.
        dtype: ``np.uint8``, ``np.uint16`` or a floating-point type.

    Returns:
        Colors of the same shape; ``colors`` itself if it already has that dtype.
    """
    if colors.dtype == dtype:
        return colors
    if colors.dtype == np.uint8 and dtype == np.uint16:
        return colors * np.uint16(257)  # maps 255 to 65,535
    if colors.dtype == np.uint16 and dtype == np.uint8:
        return (colors >> 8).astype(np.uint8)  # inverts both common factors, 256 and 257
    source_max = _get_max_color_value(colors.dtype)
    target_max = _get_max_color_value(np.dtype(dtype))
    scaled = colors * np.float32(target_max / source_max)
    scaled = np.nan_to_num(scaled, copy=False).clip(0, target_max)
    return (scaled if target_max == 1 else np.rint(scaled)).astype(dtype)


def _get_max_color_value(dtype: np.dtype) -> int:
    """Return the value of full intensity in ``dtype``."""
    if dtype.kind == "f":
        return 1
    return 65535 if dtype == np.uint16 else 255
