"""Writing binary little-endian PLY clouds and meshes."""

from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pointmend.io.attributes import (
    AttributeColumns,
    quantize_colors,
    select_numeric,
    split_into_columns,
)
from pointmend.io.formats.materials import write_textures
from pointmend.io.formats.mesh_utils import METADATA_CONTENT, describe_omitted_content
from pointmend.io.formats.ply.header import TYPE_NAMES
from pointmend.io.formats.records import write_binary_records
from pointmend.io.metadata import describe_omissions, encode_metadata_comments
from pointmend.structures import Mesh, PointCloud
from pointmend.structures.appearance import Appearance

_MAX_COMMENT_LENGTH = 1000  # Open3D stops at a line of 1,024 characters
_MAX_EXACT_FLOAT64_INTEGER = 2**53


class _FaceElement(NamedTuple):
    """The declarations of the face properties, and their values, each ``(F, K)``."""

    properties: list[str]
    tables: list[np.ndarray]


def write_ply(stream: BinaryIO, cloud: PointCloud, faces: _FaceElement | None = None) -> list[str]:
    """Write a PLY file. Colors get 8 bits, unless they came from a PLY file in their dtype.

    Args:
        stream: Destination.
        cloud: Cloud to write.
        faces: The face element, to write a mesh.

    Returns:
        Warnings about omitted or rounded data.
    """
    source_header = cloud.headers.get("ply", {})
    metadata_comments, warnings = encode_metadata_comments(cloud, "PLY")
    attributes, omitted = select_numeric(cloud.attributes)
    if "color" in attributes and attributes["color"].dtype.name != source_header.get("color"):
        attributes, color_warnings = quantize_colors(attributes, "PLY")
        warnings += color_warnings

    columns = [AttributeColumns(["x", "y", "z"], cloud.points)]
    for name, (column_names, values) in split_into_columns(attributes).items():
        if values.dtype.str[1:] not in TYPE_NAMES:
            values, is_exact = _convert_64_bit_integers(values)
            if not is_exact:
                warnings.append(f"{name} is rounded to 16 digits, as PLY has no 64-bit integers.")
        columns.append(AttributeColumns(column_names, values))

    comments = [*source_header.get("comments", []), *metadata_comments]
    stream.write(_format_header(comments, columns, faces))
    write_binary_records(stream, [column.values for column in columns])
    if faces is not None:
        write_binary_records(stream, faces.tables)
    return warnings + describe_omissions("PLY", omitted)


def write_ply_mesh(stream: BinaryIO, mesh: Mesh, path: Path) -> list[str]:
    """Write a PLY mesh with all numeric vertex attributes, and with textures as MeshLab does.

    Args:
        stream: Destination.
        mesh: Mesh to write.
        path: The destination's path, beside which texture images are written.

    Returns:
        Warnings about omitted data.
    """
    cloud = mesh.to_cloud()
    appearance = mesh.appearance or Appearance()
    length_column = np.full((len(mesh.faces), 1), 3, np.uint8)
    properties = ["list uchar int vertex_indices"]
    tables = [length_column, mesh.faces.astype("<i4")]
    if appearance.uvs is not None:
        properties.append("list uchar float texcoord")
        tables += [2 * length_column, appearance.uvs.reshape(-1, 6).astype("<f4")]
    if appearance.face_colors is not None:
        properties += ["uchar red", "uchar green", "uchar blue"]
        tables.append(appearance.face_colors)
    image_names = write_textures(path, appearance.materials)
    unique_names = [name for name in dict.fromkeys(image_names) if name]
    cloud.headers["ply"] = {"comments": [f"TextureFile {name}" for name in unique_names]}
    if unique_names and appearance.material_indices is not None:
        numbers = [unique_names.index(name) if name else -1 for name in (*image_names, None)]
        face_numbers = np.array(numbers, "<i4")[appearance.material_indices, None]
        if face_numbers.any():
            properties.append("int texnumber")
            tables.append(face_numbers)
    warnings = write_ply(stream, cloud, _FaceElement(properties, tables))
    stored_names = ("uvs", "textures", "face_colors", *METADATA_CONTENT, *mesh.attributes)
    return warnings + describe_omitted_content("PLY", [mesh], stored_names)


def _convert_64_bit_integers(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """Convert to a 32-bit integer type if one fits, else to float64. Return if that is exact."""
    min_value = int(values.min())
    max_value = int(values.max())
    for dtype in (np.int32, np.uint32):
        if np.iinfo(dtype).min <= min_value and max_value <= np.iinfo(dtype).max:
            return values.astype(dtype), True
    return values.astype(np.float64), max(-min_value, max_value) <= _MAX_EXACT_FLOAT64_INTEGER


def _format_header(
    comments: list[str], columns: list[AttributeColumns], faces: _FaceElement | None
) -> bytes:
    """Format the header, as ASCII."""
    lines = ["ply", "format binary_little_endian 1.0"]
    lines += [f"comment {comment[:_MAX_COMMENT_LENGTH]}" for comment in comments if comment]
    lines.append(f"element vertex {len(columns[0].values)}")
    for names, values in columns:
        lines += [f"property {TYPE_NAMES[values.dtype.str[1:]]} {name}" for name in names]
    if faces is not None:
        lines.append(f"element face {len(faces.tables[0])}")
        lines += [f"property {declaration}" for declaration in faces.properties]
    lines.append("end_header\n")
    return "\n".join(lines).encode("ascii", "replace")
