"""OFF meshes, with optional vertex normals, colors and texture coordinates."""

import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pointmend.io.attributes import build_attributes, infer_color_range
from pointmend.io.columns import ReadOptions
from pointmend.io.coordinates import check_declared_count, check_point_count
from pointmend.io.formats.mesh_utils import (
    METADATA_CONTENT,
    build_mesh,
    describe_omitted_content,
    get_vertex_colors,
    get_vertex_format,
    parse_vertex_lines,
    read_metadata_comments,
    write_formatted_rows,
    write_metadata_comments,
)
from pointmend.io.formats.polygons import RaggedArray, triangulate_polygons
from pointmend.structures import Mesh, PointCloud
from pointmend.structures.appearance import Appearance
from pointmend.structures.cloud import convert_colors

# ModelNet's files have no line break after "OFF".
_HEADER = re.compile(rb"([A-Z]{0,4})OFF\s*(\d+)\s+(\d+)[^\r\n]*")
_MAX_HEADER_SIZE = 2**16


class _Sections(NamedTuple):
    """The sections of an OFF file."""

    prefix: bytes  # the letters before "OFF", which declare the vertex attributes
    vertex_rows: np.ndarray  # (V, K)
    face_lines: list[bytes]


def read_off(path: Path, options: ReadOptions) -> PointCloud:
    """Read the vertices of an OFF file.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        The vertices, with their normals, colors and texture coordinates ``s`` and ``t``.
    """
    text = path.read_bytes()
    return _build_cloud(text, _split_sections(text))


def read_off_mesh(path: Path, with_attributes: bool) -> Mesh:
    """Read an OFF file as a mesh.

    Args:
        path: File to read.
        with_attributes: Whether to read the faces' colors.

    Returns:
        The mesh, with its polygons triangulated.
    """
    text = path.read_bytes()
    sections = _split_sections(text)
    cloud = _build_cloud(text, sections)
    cloud.points = cloud.points.copy()
    polygons, colors = _parse_polygons(sections.face_lines)
    faces, _, polygon_indices = triangulate_polygons(polygons, cloud.points)
    mesh = build_mesh(cloud, faces)
    if not with_attributes or not colors or any(len(color) != 3 for color in colors):
        return mesh
    face_colors = convert_colors(infer_color_range(np.array(colors, float)), np.uint8)
    return mesh.with_appearance(Appearance(face_colors=face_colors[polygon_indices]))


def write_off_mesh(stream: BinaryIO, mesh: Mesh, path: Path) -> list[str]:
    """Write an OFF file, or a COFF file if the mesh has colors.

    Args:
        stream: Destination.
        mesh: Mesh to write.
        path: Unused, as OFF refers to no other file.

    Returns:
        Warnings about omitted data.
    """
    keyword = "OFF"
    vertex_rows = mesh.vertices
    vertex_format = get_vertex_format(mesh)
    colors = get_vertex_colors(mesh)
    if colors is not None:
        keyword = "COFF"
        vertex_rows = np.column_stack([vertex_rows, colors])
        vertex_format += " %d %d %d 255"
    stream.write(f"{keyword}\n".encode())
    warnings = write_metadata_comments(stream, mesh, "OFF")
    stream.write(f"{len(vertex_rows)} {len(mesh.faces)} 0\n".encode())
    write_formatted_rows(stream, f"{vertex_format}\n", vertex_rows)
    face_rows = mesh.faces
    if mesh.appearance and mesh.appearance.face_colors is not None:
        face_rows = np.column_stack([face_rows, mesh.appearance.face_colors])
    write_formatted_rows(stream, "3" + " %d" * face_rows.shape[1] + "\n", face_rows)
    stored_names = ("color", "face_colors", *METADATA_CONTENT)
    return warnings + describe_omitted_content("OFF", [mesh], stored_names)


def _build_cloud(text: bytes, sections: _Sections) -> PointCloud:
    """Assign the vertex columns to attributes, and read the metadata in ``text``."""
    prefix, vertex_rows, _ = sections
    fields = {}
    remaining_columns = vertex_rows[:, 3:]
    if b"N" in prefix and remaining_columns.shape[1] >= 3:
        fields["normal"] = remaining_columns[:, :3]
        remaining_columns = remaining_columns[:, 3:]
    if b"ST" in prefix and remaining_columns.shape[1] >= 2:
        fields["s"], fields["t"] = remaining_columns[:, -2:].T
        remaining_columns = remaining_columns[:, :-2]
    if remaining_columns.shape[1] in (3, 4):
        fields["color"] = remaining_columns
    cloud = PointCloud(vertex_rows[:, :3], build_attributes(fields))
    read_metadata_comments(cloud, text)
    return cloud


def _split_sections(text: bytes) -> _Sections:
    """Split a file into its sections, without comments, and check the declared counts."""
    text = re.sub(rb"#[^\r\n]*", b"", text)
    header = _HEADER.search(text[:_MAX_HEADER_SIZE])
    if not header:
        raise ValueError("is not an OFF file: it needs the word OFF and two counts")
    vertex_count = int(header[2])
    face_count = int(header[3])
    check_point_count(vertex_count)
    lines = list(filter(bytes.strip, text[header.end() :].splitlines()))
    vertex_lines = lines[:vertex_count]
    face_lines = lines[vertex_count : vertex_count + face_count]
    check_declared_count(vertex_count, len(vertex_lines))
    check_declared_count(face_count, len(face_lines), "faces")
    return _Sections(header[1], parse_vertex_lines(vertex_lines), face_lines)


def _parse_polygons(lines: list[bytes]) -> tuple[RaggedArray, list[list[bytes]]]:
    """Parse the vertex indices of each face, and return up to three values that follow them."""
    with suppress(ValueError):  # most files have only triangles
        table = np.loadtxt(lines or [b"0"], np.int64, ndmin=2, encoding="latin-1")
        if table.shape[1] == 4 and (table[:, 0] == 3).all():
            return RaggedArray(table[:, 0], table[:, 1:].ravel()), []
    lengths = []
    indices = []
    colors = []
    for face_number, line in enumerate(lines, 1):
        length, *values = line.split()
        if not length.isdigit() or len(values) < int(length):
            raise ValueError(f"face {face_number} is truncated or corrupt")
        lengths.append(int(length))
        indices += values[: int(length)]
        colors.append(values[int(length) :][:3])
    return RaggedArray(np.array(lengths, np.int64), np.array(indices, np.int64)), colors
