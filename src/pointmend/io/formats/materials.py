"""Material libraries (MTL) and texture images, which OBJ and PLY keep in separate files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np

from pointmend.structures.appearance import (
    Material,
    Texture,
    convert_linear_to_srgb,
    convert_srgb_to_linear,
)
from pointmend.utils.files import atomic_path

IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")
_CONVERTED_IMAGE_FORMATS = ("BMP", "TGA", "TIFF", "WEBP")
# Options before the file name of a map, such as "-s 1 1 1 -clamp on".
_MAP_OPTIONS = re.compile(r"(-[a-z]+(\s+([-+.\d]+|on|off)(?=\s))+\s+)*")


class MaterialReader:
    """Reads the files that a mesh names. Nothing outside the mesh's directory is opened.

    Args:
        mesh_path: The mesh file.

    Attributes:
        unreadable_files: The names that could not be read so far.
    """

    def __init__(self, mesh_path: Path) -> None:
        self._directory = mesh_path.parent.resolve()
        self._textures: dict[Path, Texture] = {}
        self.unreadable_files: list[str] = []

    def read_texture(self, name: str, subdirectory: Path = Path()) -> Texture | None:
        """Read an image, and convert it to PNG unless it is a PNG or a JPEG.

        Args:
            name: The file name, as the mesh or its library states it.
            subdirectory: What ``name`` is relative to.

        Returns:
            The texture, or None if it is unreadable.
        """
        from PIL import Image

        with suppress(OSError, ValueError, Image.DecompressionBombError):
            path = self._find_file(name, subdirectory)
            if path not in self._textures:
                data = path.read_bytes()
                if not data.startswith(IMAGE_SIGNATURES):
                    buffer = BytesIO()
                    image = Image.open(BytesIO(data), formats=_CONVERTED_IMAGE_FORMATS)
                    image.save(buffer, "PNG")
                    data = buffer.getvalue()
                self._textures[path] = Texture(data)
            return self._textures[path]
        self.unreadable_files.append(name)
        return None

    def read_library(self, name: str) -> dict[str, Material]:
        """Read the diffuse colors, opacities and diffuse maps of an MTL file.

        Args:
            name: The file name, as the mesh states it.

        Returns:
            The materials by name; none if the file is unreadable.
        """
        try:
            path = self._find_file(name, Path())
            text = path.read_text("utf-8-sig", "replace")
        except (OSError, ValueError):
            self.unreadable_files.append(name)
            return {}
        materials = {}
        for block in re.split(r"(?m)^[ \t]*newmtl[ \t]+", text)[1:]:
            material_name, _, body = block.partition("\n")
            fields = dict(re.findall(r"(?m)^[ \t]*(\w+)[ \t]+(.*\S)", body))
            color = np.ones(4)
            with suppress(ValueError):  # such as "Kd spectral file.rfl"
                color[:3] = convert_srgb_to_linear(np.array(fields.get("Kd", "1").split(), float))
                color[3] = np.clip(float(fields.get("d", 1)), 0, 1)
            texture = None
            if "map_Kd" in fields:
                image_name = _MAP_OPTIONS.sub("", fields["map_Kd"], count=1)
                texture = self.read_texture(image_name, path.parent)
            material_name = material_name.strip()
            materials[material_name] = Material(material_name, tuple(color.tolist()), texture)
        if not materials:
            self.unreadable_files.append(name)
        return materials

    def _find_file(self, name: str, subdirectory: Path) -> Path:
        """Resolve a name. Exporters often write their own machine's path, so also try its end."""
        stated_path = Path(name.strip('"').replace("\\", "/"))
        for candidate in (subdirectory / stated_path, subdirectory / stated_path.name):
            path = (self._directory / candidate).resolve()
            if path.is_relative_to(self._directory) and path.is_file():
                return path
        raise FileNotFoundError(name)


def write_textures(mesh_path: Path, materials: Sequence[Material]) -> list[str | None]:
    """Write each distinct base color image beside a mesh file.

    Args:
        mesh_path: The mesh file, whose name the images' names start with.
        materials: M materials.

    Returns:
        The M file names, with None for a material without a texture.
    """
    names: dict[bytes, str] = {}
    for texture in (material.texture for material in materials):
        if texture and texture.data not in names:
            suffix = texture.media_subtype.replace("jpeg", "jpg")
            name = f"{_get_portable_stem(mesh_path)}_texture{len(names)}.{suffix}"
            with atomic_path(mesh_path.with_name(name)) as temporary_path:
                temporary_path.write_bytes(texture.data)
            names[texture.data] = name
    return [names[material.texture.data] if material.texture else None for material in materials]


def write_library(mesh_path: Path, materials: Sequence[Material]) -> tuple[str, list[str]]:
    """Write an MTL file and its images beside a mesh file.

    Args:
        mesh_path: The OBJ file.
        materials: M materials.

    Returns:
        The library's file name, and the M unique names that the materials have in it.
    """
    names: dict[str, None] = {}
    lines = []
    for material, image_name in zip(materials, write_textures(mesh_path, materials), strict=True):
        name = re.sub(r"[\s#\\]", "_", material.name) or "material"
        while name in names:
            name += f"_{len(names)}"
        names[name] = None
        color = convert_linear_to_srgb(np.array(material.color[:3]))
        lines += [f"newmtl {name}", "Kd {:.6g} {:.6g} {:.6g}".format(*color)]
        lines.append(f"d {material.color[3]:.6g}")
        if image_name:
            lines.append(f"map_Kd {image_name}")
    library_name = f"{_get_portable_stem(mesh_path)}.mtl"
    with atomic_path(mesh_path.with_name(library_name)) as temporary_path:
        temporary_path.write_text("\n".join(lines) + "\n", "utf-8", "replace")
    return library_name, list(names)


def _get_portable_stem(path: Path) -> str:
    """Return a file's stem without spaces, which separate names in OBJ, and in ASCII for PLY."""
    return re.sub(r"[^-.\w]", lambda match: f"_{ord(match[0]):x}", path.stem, flags=re.ASCII)
