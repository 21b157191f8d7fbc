"""Wavefront OBJ meshes."""

import codecs
import re
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pointmend.io.attributes import build_attributes
from pointmend.io.columns import ReadOptions
from pointmend.io.coordinates import check_point_count
from pointmend.io.formats.materials import MaterialReader, write_library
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
from pointmend.structures.appearance import Appearance, Material
from pointmend.structures.mesh import find_unique_rows

_INDEX_KEYWORDS = (b"v", b"vt", b"vn")  # what the fields of a corner refer to
_STORED_CONTENT = ("color", "uvs", "materials", "textures", *METADATA_CONTENT)


def read_obj(path: Path, options: ReadOptions) -> PointCloud:
    """Read the vertices of an OBJ file.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        All vertices in file order, with their colors and normals.
    """
    text = _read_text(path)
    cloud = _parse_vertices(text)
    if options.with_attributes:
        normal_lines = _find_statements(text, b"vn")
        if len(normal_lines) == len(cloud) and _are_normals_in_vertex_order(text):
            normals = parse_vertex_lines(normal_lines)[:, :3]
            cloud.attributes |= build_attributes({"normal": normals})
    return cloud


def read_obj_mesh(path: Path, with_attributes: bool) -> Mesh:
    """Read an OBJ file as a mesh.

    Args:
        path: File to read.
        with_attributes: Whether to read texture coordinates, normals and materials.

    Returns:
        All objects as one mesh, with the vertices and the faces in file order.
    """
    text = _read_text(path)
    cloud = _parse_vertices(text)
    cloud.points = np.ascontiguousarray(cloud.points)
    lengths, indices = _parse_faces(text)
    polygons = RaggedArray(lengths, indices[:, 0])
    faces, corner_indices, polygon_indices = triangulate_polygons(polygons, cloud.points)
    mesh = build_mesh(cloud, faces)
    if not with_attributes or not len(faces):
        return mesh
    appearance = _read_materials(text, path, polygon_indices)
    uvs = _gather_corner_values(text, b"vt", indices[corner_indices, 1], 2)
    normals = _gather_corner_values(text, b"vn", indices[corner_indices, 2], 3)
    return mesh.with_appearance(appearance._replace(uvs=uvs, normals=normals))


def write_obj_mesh(stream: BinaryIO, mesh: Mesh, path: Path) -> list[str]:
    """Write an OBJ file with one unnamed object.

    Args:
        stream: Destination.
        mesh: Mesh to write.
        path: The destination's path, beside which materials and images are written.

    Returns:
        Warnings about omitted data.
    """
    return write_obj_scene(stream, {"": mesh}, path)


def write_obj_scene(stream: BinaryIO, meshes: Mapping[str, Mesh], path: Path) -> list[str]:
    """Write an OBJ file with one object per mesh.

    Args:
        stream: Destination.
        meshes: Meshes by name. They share the metadata of the first.
        path: The destination's path, beside which materials and images are written.

    Returns:
        Warnings about omitted data.
    """
    warnings = write_metadata_comments(stream, next(iter(meshes.values())), "OBJ")
    appearances = [mesh.appearance or Appearance() for mesh in meshes.values()]
    materials = [material for appearance in appearances for material in appearance.materials]
    material_names: list[str] = []
    if materials:
        # The last one is for faces without a material, as usemtl cannot be undone.
        library_name, material_names = write_library(path, [*materials, Material("default")])
        stream.write(f"mtllib {library_name}\n".encode())

    first_indices = dict.fromkeys(("v", "vt", "vn"), 1)  # OBJ counts from 1, across all objects
    first_material = 0
    for (name, mesh), appearance in zip(meshes.items(), appearances, strict=True):
        if name:
            stream.write(f"o {name}\n".encode())
        face_format, face_rows = _write_vertex_data(stream, mesh, first_indices)
        indices = appearance.material_indices
        indices = np.full(len(face_rows), -1) if indices is None else indices
        starts = np.flatnonzero(np.diff(indices, prepend=-2))
        for index, rows in zip(indices[starts], np.split(face_rows, starts[1:]), strict=True):
            if materials:
                material_name = material_names[first_material + index if index >= 0 else -1]
                stream.write(f"usemtl {material_name}\n".encode(errors="replace"))
            write_formatted_rows(stream, face_format, rows)
        first_material += len(appearance.materials)
    return warnings + describe_omitted_content("OBJ", meshes.values(), _STORED_CONTENT)


def _write_vertex_data(
    stream: BinaryIO, mesh: Mesh, first_indices: dict[str, int]
) -> tuple[str, np.ndarray]:
    """Write v, vt and vn, and advance ``first_indices``. Return the faces' format and rows."""
    vertex_rows = mesh.vertices
    vertex_format = get_vertex_format(mesh)
    colors = get_vertex_colors(mesh)
    if colors is not None:
        vertex_rows = np.column_stack([vertex_rows, colors / 255])
        vertex_format += " %.5f %.5f %.5f"
    write_formatted_rows(stream, f"v {vertex_format}\n", vertex_rows)
    columns = [mesh.faces + first_indices["v"]]
    first_indices["v"] += len(vertex_rows)

    appearance = mesh.appearance or Appearance()
    corner_format = "%d"
    for keyword, values in (("vt", appearance.uvs), ("vn", appearance.normals)):
        corner_format += "/" if values is None else "/%d"
        if values is not None:
            rows = values.reshape(mesh.faces.size, -1)
            unique_indices, groups = find_unique_rows(rows)
            line_format = keyword + " %.9g" * rows.shape[1] + "\n"
            write_formatted_rows(stream, line_format, rows[unique_indices])
            columns.append(groups.reshape(-1, 3) + first_indices[keyword])
            first_indices[keyword] += len(unique_indices)
    face_format = "f" + f" {corner_format.rstrip('/')}" * 3 + "\n"
    return face_format, np.stack(columns, 2).reshape(len(mesh.faces), -1)


def _read_text(path: Path) -> bytes:
    """Read a file with a line feed before each statement, and with continued lines joined."""
    text = b"\n" + path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\\" in text:  # a comment is not continued, as it may end in a Windows directory
        text = re.sub(rb"(#[^\n]*)|\\[ \t]*\n", lambda match: match[1] or b" ", text)
    return text


def _compile_statement(keyword: bytes) -> re.Pattern[bytes]:
    """Compile the pattern whose group is a statement's arguments, without a comment."""
    return re.compile(rb"\n[ \t]*" + keyword + rb"[ \t]([^\n#]*)")


def _find_statements(text: bytes, keyword: bytes) -> list[bytes]:
    """Return the arguments of each statement with ``keyword``."""
    return _compile_statement(keyword).findall(text)


def _count_preceding_statements(text: bytes, keyword: bytes) -> np.ndarray:
    """Count, for each face, the statements with ``keyword`` before it."""
    offsets, face_offsets = (
        [match.start() for match in _compile_statement(name).finditer(text)]
        for name in (keyword, b"f")
    )
    return np.searchsorted(offsets, face_offsets)


def _parse_vertices(text: bytes) -> PointCloud:
    """Parse the positions, their colors and the metadata."""
    vertex_lines = _find_statements(text, b"v")
    check_point_count(len(vertex_lines))
    rows = parse_vertex_lines(vertex_lines)
    fields = {"color": rows[:, 3:]} if rows.shape[1] in (6, 7) else {}
    cloud = PointCloud(rows[:, :3], build_attributes(fields))
    read_metadata_comments(cloud, text)
    return cloud


def _parse_faces(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the polygons' lengths, and their corners' v, vt and vn from 0 or -1, ``(C, 3)``."""
    lines = _find_statements(text, b"f")
    lengths = np.array([len(line.split()) for line in lines], np.int64)
    joined = b" ".join(lines).replace(b"//", b"/0/")
    corner_count = int(lengths.sum())
    field_count = 1
    if b"/" in joined:
        corners = joined.split()
        slash_counts = {corner.count(b"/") for corner in corners}
        field_count = max(slash_counts) + 1
        if len(slash_counts) > 1:
            joined = b" ".join(
                corner + b"/0" * (field_count - 1 - corner.count(b"/")) for corner in corners
            )
        joined = re.sub(rb"/(?![-+\d])", b"/0", joined).replace(b"/", b" ")
    indices = np.zeros((corner_count, len(_INDEX_KEYWORDS)), np.int64)
    try:
        values = np.array(list(map(int, joined.split())), np.int64)
        indices[:, :field_count] = values.reshape(corner_count, field_count)
    except ValueError:
        raise ValueError("a face has a corner other than v, v/vt, v//vn or v/vt/vn") from None
    for column, keyword in zip(indices.T, _INDEX_KEYWORDS, strict=True):
        is_relative = column < 0
        if is_relative.any():
            counts = _count_preceding_statements(text, keyword).repeat(lengths)
            column[is_relative] += counts[is_relative] + 1
    return lengths, indices - 1


def _gather_corner_values(
    text: bytes, keyword: bytes, indices: np.ndarray, width: int
) -> np.ndarray | None:
    """Look up vt or vn at ``indices``, ``(F, 3)``. A corner without a valid index gets zeros."""
    lines = _find_statements(text, keyword) if indices.max() >= 0 else []
    if not lines:
        return None
    rows = parse_vertex_lines([*(line + b" 0 0" for line in lines), lines[0] + b" 0 0"])[:, :width]
    rows[-1] = 0
    return rows[np.where((indices >= 0) & (indices < len(lines)), indices, -1)]


def _read_materials(text: bytes, path: Path, polygon_indices: np.ndarray) -> Appearance:
    """Read the materials that the faces use. One that no library defines keeps only its name."""
    names = [line.strip().decode(errors="replace") for line in _find_statements(text, b"usemtl")]
    if not names:
        return Appearance()
    reader = MaterialReader(path)
    library: dict[str, Material] = {}
    for line in dict.fromkeys(_find_statements(text, b"mtllib")):
        for name in re.split(r"(?i)(?<=\.mtl)\s+", line.strip().decode(errors="replace")):
            library |= reader.read_library(name)
    indices_by_name = {name: index for index, name in enumerate(dict.fromkeys(names))}
    statement_indices = np.array([-1, *(indices_by_name[name] for name in names)])
    material_indices = statement_indices[_count_preceding_statements(text, b"usemtl")]
    return Appearance(
        tuple(library.get(name, Material(name)) for name in indices_by_name),
        material_indices[polygon_indices],
        unreadable_files=tuple(reader.unreadable_files),
    )


def _are_normals_in_vertex_order(text: bytes) -> bool:
    """Check whether each corner of a face has the same index for its vertex and its normal."""
    corners = re.finditer(rb"(\d+)/-?\d*/-?(\d+)", b" ".join(_find_statements(text, b"f")))
    return all(corner[1] == corner[2] for corner in corners)
