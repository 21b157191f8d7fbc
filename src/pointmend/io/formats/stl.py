"""STL meshes. ASCII and binary files are read; binary files are written."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pointmend.errors import InputError
from pointmend.io.columns import ReadOptions
from pointmend.io.coordinates import check_point_count
from pointmend.io.formats.mesh_utils import (
    describe_metric_origin,
    describe_omitted_content,
    parse_vertex_lines,
    vertices_fit_float32,
)
from pointmend.structures import Mesh, PointCloud

_TITLE_SIZE = 80
_HEADER_SIZE = _TITLE_SIZE + 4  # with the facet count
_FACET_DTYPE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])
_ASCII_VERTEX = re.compile(rb"\svertex\s+([-+.\dni]\S*[ \t]+\S+[ \t]+\S+)")


def read_stl(path: Path, options: ReadOptions) -> PointCloud:
    """Read the vertices of an STL file.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        Three points per triangle.
    """
    return PointCloud(_read_corners(path))


def read_stl_mesh(path: Path, with_attributes: bool) -> Mesh:
    """Read an STL file as a mesh.

    Args:
        path: File to read.
        with_attributes: Unused, as STL has none.

    Returns:
        A mesh whose faces share no vertices.
    """
    corners = _read_corners(path)
    return Mesh(corners, np.arange(len(corners)).reshape(-1, 3))


def write_stl_mesh(stream: BinaryIO, mesh: Mesh, path: Path) -> list[str]:
    """Write a binary STL file. Raise ``InputError`` if float32 is too coarse for the mesh.

    Args:
        stream: Destination.
        mesh: Mesh to write.
        path: Unused, as STL refers to no other file.

    Returns:
        Warnings about omitted data and changed coordinates.
    """
    warnings = describe_omitted_content("STL", [mesh], ("degrees",))
    if mesh.metadata.degrees:  # float32 resolves a longitude to about a meter
        warnings.insert(0, f"The mesh is {describe_metric_origin(mesh.vertices)}.")
        mesh = mesh.convert_degrees_to_meters()
    if not vertices_fit_float32(mesh.vertices):
        raise InputError(
            "STL has 7 digits, too few for a mesh so far from the origin; write PLY, OBJ or GLB"
        )
    facets = np.zeros(len(mesh.faces), _FACET_DTYPE)
    facets["normal"] = mesh.face_normals()
    facets["corners"] = mesh.vertices[mesh.faces]
    stream.write(b"pointmend".ljust(_TITLE_SIZE) + len(facets).to_bytes(4, "little"))
    stream.write(facets.tobytes())
    return warnings


def _read_corners(path: Path) -> np.ndarray:
    """Read the corners of all triangles, ``(3 * F, 3)``."""
    data = path.read_bytes()
    facet_count = int.from_bytes(data[_TITLE_SIZE:_HEADER_SIZE], "little")
    # In an ASCII file, these four bytes would declare gigabytes. Trailing bytes are ignored.
    if len(data) >= _HEADER_SIZE + facet_count * _FACET_DTYPE.itemsize:
        check_point_count(3 * facet_count)
        facets = np.frombuffer(data, _FACET_DTYPE, facet_count, _HEADER_SIZE)
        return facets["corners"].reshape(-1, 3).copy()
    text = data.lower()
    vertex_lines = _ASCII_VERTEX.findall(text)
    is_terminated = text.rfind(b"endsolid") > text.rfind(b"endfacet")
    if not is_terminated or len(vertex_lines) != 3 * text.count(b"endfacet"):
        raise ValueError("is truncated, or is not an STL file")
    return parse_vertex_lines(vertex_lines)
