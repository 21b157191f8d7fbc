"""The materials, texture coordinates and shading normals of a mesh."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Texture(NamedTuple):
    """An encoded image, which is copied between files without being decoded.

    Attributes:
        data: The content of a PNG or JPEG file.
        sampler: Its filters and wrapping modes, as glTF's ``sampler``.
    """

    data: bytes
    sampler: Mapping[str, Any] | None = None

    @property
    def media_subtype(self) -> str:
        """``"png"`` or ``"jpeg"``."""
        return "png" if self.data.startswith(b"\x89PNG") else "jpeg"


class Material(NamedTuple):
    """The surface properties of a group of faces.

    Attributes:
        name: Any text.
        color: The base color and opacity, as linear RGBA from 0 to 1. It multiplies the texture.
        texture: The base color's image.
        gltf: The complete glTF ``material``, with a ``Texture`` for each texture index, if it
            came from glTF. GLB output uses it instead of the other fields.
    """

    name: str = ""
    color: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    texture: Texture | None = None
    gltf: Mapping[str, Any] | None = None


class Appearance(NamedTuple):
    """What a mesh stores per face and per corner, so that seams need not split its vertices.

    Attributes:
        materials: The materials.
        material_indices: Each face's index into ``materials``, or -1, ``(F,)``.
        uvs: Texture coordinates with the origin at the image's lower left, ``(F, 3, 2)``.
        normals: Shading normals, ``(F, 3, 3)``; zero for a corner without one.
        face_colors: sRGB colors, uint8, ``(F, 3)``.
        unreadable_files: The material and image files that the mesh names, but that are missing,
            corrupt or outside its directory.
    """

    materials: tuple[Material, ...] = ()
    material_indices: np.ndarray | None = None
    uvs: np.ndarray | None = None
    normals: np.ndarray | None = None
    face_colors: np.ndarray | None = None
    unreadable_files: tuple[str, ...] = ()

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Get the arrays that are set.

        Returns:
            Arrays by field name, each ``(F, ...)``.
        """
        fields = self._asdict().items()
        return {name: values for name, values in fields if isinstance(values, np.ndarray)}

    def replace_arrays(self, arrays: Mapping[str, Any]) -> "Appearance":
        """Replace some of the arrays.

        Args:
            arrays: Arrays by field name, each ``(F, ...)``.

        Returns:
            A new appearance with the same materials.
        """
        return self._replace(**arrays)


def convert_srgb_to_linear(colors: np.ndarray) -> np.ndarray:
    """Decode sRGB colors.

    Args:
        colors: From 0 to 1, of any shape.

    Returns:
        Linear intensities of the same shape.
    """
    colors = colors.clip(0, 1)
    return np.where(colors <= 0.04045, colors / 12.92, ((colors + 0.055) / 1.055) ** 2.4)


def convert_linear_to_srgb(colors: np.ndarray) -> np.ndarray:
    """Encode linear intensities: the inverse of ``convert_srgb_to_linear``.

    Args:
        colors: From 0 to 1, of any shape.

    Returns:
        sRGB colors of the same shape.
    """
    colors = colors.clip(0, 1)
    return np.where(colors <= 0.0031308, colors * 12.92, 1.055 * colors ** (1 / 2.4) - 0.055)
