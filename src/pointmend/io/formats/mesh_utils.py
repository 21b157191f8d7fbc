"""Parsing and writing that several mesh formats share."""

import re
from collections.abc import Collection, Iterable
from typing import BinaryIO

import numpy as np

from pointmend.io.formats.records import parse_matrix
from pointmend.io.metadata import (
    apply_metadata_comments,
    describe_omissions,
    encode_metadata_comments,
)
from pointmend.structures import Mesh, PointCloud
from pointmend.structures.appearance import Appearance, Texture
from pointmend.structures.cloud import convert_colors
from pointmend.structures.mesh import MeshMetadata

METADATA_CONTENT = ("crs", "up", "degrees")
_MAX_COMMENT_OFFSET = 2**16
_MAX_RELATIVE_ROUNDING_ERROR = 1e-4  # of the bounding box diagonal
_ROWS_PER_BLOCK = 2**16


def parse_vertex_lines(lines: list[bytes]) -> np.ndarray:
    """Parse the columns that all lines have.

    Args:
        lines: One line of at least three numbers per vertex.

    Returns:
        The numbers, float64, ``(V, K)`` with ``K >= 3``.
    """
    try:
        return parse_matrix(lines, max(len(lines[0].split()) if lines else 0, 3))
    except ValueError:
        rows = [line.split() for line in lines]
        column_count = max(min(map(len, rows)), 3)
        return parse_matrix([b" ".join(row[:column_count]) for row in rows], column_count)


def build_mesh(cloud: PointCloud, faces: np.ndarray) -> Mesh:
    """Connect the points of a cloud.

    Args:
        cloud: The vertices, with their attributes and metadata.
        faces: Indices into its points, ``(F, 3)``.

    Returns:
        The mesh.
    """
    mesh = Mesh(cloud.points, faces).with_attributes(cloud.attributes)
    return mesh.with_metadata(MeshMetadata.from_cloud(cloud))


def read_metadata_comments(cloud: PointCloud, text: bytes) -> None:
    """Set a cloud's metadata in place: the inverse of ``write_metadata_comments``.

    Args:
        cloud: Cloud to update.
        text: Content of a text file, of which only the start is searched.
    """
    comments = re.findall(rb"#([^\r\n]*)", text[:_MAX_COMMENT_OFFSET])
    apply_metadata_comments(cloud, [comment.decode("latin-1") for comment in comments])


def write_metadata_comments(stream: BinaryIO, mesh: Mesh, format_name: str) -> list[str]:
    """Write a mesh's metadata as lines that start with ``#``.

    Args:
        stream: Destination.
        mesh: Any mesh.
        format_name: Name of the format, for the warning.

    Returns:
        A warning if the mesh has a coordinate system, which other programs will not find.
    """
    comments, warnings = encode_metadata_comments(mesh.to_cloud(), format_name)
    stream.write("".join(f"# {comment}\n" for comment in comments).encode())
    return warnings


def vertices_fit_float32(vertices: np.ndarray) -> bool:
    """Check whether rounding vertices to float32 is negligible.

    Args:
        vertices: Coordinates, ``(V, 3)``.

    Returns:
        True if no coordinate changes by over 1e-4 of the bounding box diagonal.
    """
    max_error = np.abs(vertices.astype(np.float32) - vertices).max()
    diagonal = np.linalg.norm(np.ptp(vertices, axis=0))
    return bool(max_error <= _MAX_RELATIVE_ROUNDING_ERROR * diagonal)


def get_vertex_colors(mesh: Mesh) -> np.ndarray | None:
    """Get a mesh's colors as 8-bit values.

    Args:
        mesh: Any mesh.

    Returns:
        The colors, uint8, ``(V, 3)``, or None if it has none.
    """
    colors = mesh.attributes.get("color")
    return None if colors is None else convert_colors(colors, np.uint8)


def get_vertex_format(mesh: Mesh) -> str:
    """Get the printf format that preserves every digit of a vertex.

    Args:
        mesh: Any mesh.

    Returns:
        A format with three fields.
    """
    return " ".join(["%.9g" if mesh.vertices.dtype == np.float32 else "%r"] * 3)


def write_formatted_rows(stream: BinaryIO, line_format: str, rows: np.ndarray) -> None:
    """Write one line of text per row.

    Args:
        stream: Destination.
        line_format: printf format with ``K`` fields and a line break.
        rows: Numbers, ``(N, K)``.
    """
    for block in np.array_split(rows, len(rows) // _ROWS_PER_BLOCK + 1):
        stream.write((line_format * len(block) % tuple(block.ravel().tolist())).encode())


def describe_metric_origin(vertices: np.ndarray) -> str:
    """Describe what ``convert_to_local_meters`` does to a mesh.

    Args:
        vertices: Longitude, latitude and height, ``(V, 3)``.

    Returns:
        The words that follow "The mesh is".
    """
    longitude, latitude = vertices[0, :2]
    return f"converted to meters from longitude {longitude:.9f}, latitude {latitude:.9f}"


def describe_omitted_content(
    format_name: str, meshes: Iterable[Mesh], stored_names: Collection[str]
) -> list[str]:
    """Build the warning about attributes, appearance and metadata that a format cannot store.

    Args:
        format_name: Name of the format.
        meshes: The meshes that were written.
        stored_names: The attributes that the format stores, and keys of ``_describe_content``.

    Returns:
        One warning or none. Normals and ``measured`` follow from the faces, and never count.
    """
    content = {key: text for mesh in meshes for key, text in _describe_content(mesh).items()}
    ignored_names = {"normal", "measured", *stored_names}
    omitted = [text for key, text in content.items() if key not in ignored_names]
    return describe_omissions(format_name, omitted)


def _describe_content(mesh: Mesh) -> dict[str, str]:
    """Return a description, by key, of all that a mesh has besides its geometry."""
    appearance = mesh.appearance or Appearance()
    materials = appearance.materials
    metadata = mesh.metadata
    has_colors = any(material.color != (1, 1, 1, 1) for material in materials)
    gltf_texture_count = sum(_count_textures(material.gltf) for material in materials)
    base_texture_count = sum(material.texture is not None for material in materials)
    candidates = [
        ("uvs", "the texture coordinates", appearance.uvs is not None),
        ("textures", "the textures", base_texture_count > 0),
        ("materials", "the materials' colors", has_colors),
        ("gltf", "the textures other than base colors", gltf_texture_count > base_texture_count),
        ("face_colors", "the faces' colors", appearance.face_colors is not None),
        ("crs", "the coordinate system", metadata.crs is not None),
        ("degrees", "that x and y are in degrees", metadata.degrees),
        ("up", f"the up axis ({metadata.up})", metadata.up is not None),
    ]
    content = {name: name for name in mesh.attributes}
    return content | {key: text for key, text, is_present in candidates if is_present}


def _count_textures(value: object) -> int:
    """Count the textures in a glTF material, at any depth."""
    if isinstance(value, dict):
        return sum(map(_count_textures, value.values()))
    return int(isinstance(value, Texture))
