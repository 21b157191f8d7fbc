"""Reading PLY clouds and meshes."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from pointmend.io.attributes import build_attributes
from pointmend.io.columns import ReadOptions
from pointmend.io.coordinates import narrow_to_float32
from pointmend.io.formats import records
from pointmend.io.formats.materials import MaterialReader
from pointmend.io.formats.mesh_utils import build_mesh
from pointmend.io.formats.ply.elements import read_element
from pointmend.io.formats.ply.header import Element, read_header
from pointmend.io.formats.polygons import RaggedArray, Triangulation, triangulate_polygons
from pointmend.io.metadata import RESTRICTED_CONTENT_KEY, apply_metadata_comments
from pointmend.structures import Mesh, PointCloud
from pointmend.structures.appearance import Appearance, Material
from pointmend.structures.cloud import convert_colors

_FACE_ELEMENTS = ("face", "tristrips")
_UV_NAMES = (("s", "t"), ("texture_u", "texture_v"))


def read_ply(path: Path, options: ReadOptions) -> PointCloud:
    """Read the vertices of a PLY file. Elements after them are not read.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        The cloud, with its comments and its color dtype in ``headers["ply"]``.
    """
    with path.open("rb") as stream:
        elements, comments = read_header(stream)
        for element in elements:
            if element.name == "vertex":
                break
            read_element(stream, element)
        cloud = _read_vertices(stream, element, options)
    comments = apply_metadata_comments(cloud, comments)
    colors = cloud.attributes.get("color")
    cloud.headers["ply"] = {
        "comments": [comment for comment in comments if not comment.startswith("TextureFile")],
        "color": None if colors is None else colors.dtype.name,
    }
    return cloud


def read_ply_mesh(path: Path, with_attributes: bool) -> Mesh:
    """Read a PLY file as a mesh.

    Args:
        path: File to read.
        with_attributes: Whether to read vertex attributes, face colors and textures.

    Returns:
        The mesh, with its polygons triangulated. The vertices are float64 if it has faces.
    """
    polygons = RaggedArray(np.empty(0, int), np.empty(0, int))
    face_fields = {}
    with path.open("rb") as stream:
        elements, comments = read_header(stream)
        while elements[-1].name not in ("vertex", *_FACE_ELEMENTS):
            elements.pop()
        for element in elements:
            if element.name == "vertex":
                options = ReadOptions(with_attributes=with_attributes)
                cloud = _read_vertices(stream, element, options)
            elif element.count:
                fields = read_element(stream, element)
                if element.name == "face":
                    face_fields = fields
                    polygons = _select_vertex_indices(fields)
                elif element.name == "tristrips":
                    face_fields = {}
                    polygons = _split_strips(_select_vertex_indices(fields))
    apply_metadata_comments(cloud, comments)
    triangulation = triangulate_polygons(polygons, cloud.points)
    appearance = None
    if len(triangulation.faces):
        cloud.points = cloud.points.astype(float)
        if with_attributes:
            uvs = _extract_uvs(cloud, face_fields.get("texcoord"), polygons, triangulation)
            appearance = _read_face_properties(face_fields, triangulation, comments, path)
            appearance = appearance._replace(uvs=uvs)
    return build_mesh(cloud, triangulation.faces).with_appearance(appearance)


def has_ply_faces(path: Path) -> bool:
    """Check from its header whether a PLY file is a mesh.

    Args:
        path: File to read.

    Returns:
        True if it declares at least one face.
    """
    with path.open("rb") as stream:
        elements, _ = read_header(stream)
    return any(element.name in _FACE_ELEMENTS and element.count for element in elements)


def _extract_uvs(
    cloud: PointCloud,
    texcoords: np.ndarray | RaggedArray | None,
    polygons: RaggedArray,
    triangulation: Triangulation,
) -> np.ndarray | None:
    """Return UVs, ``(F, 3, 2)``, from the faces' lists, or move them out of ``cloud``."""
    if isinstance(texcoords, RaggedArray):
        has_uvs = texcoords.lengths == 2 * polygons.lengths
        uvs = np.zeros((len(polygons.values), 2))
        values = texcoords.values[has_uvs.repeat(texcoords.lengths)]
        uvs[has_uvs.repeat(polygons.lengths)] = values.reshape(-1, 2)
        return uvs[triangulation.corner_indices]
    for names in _UV_NAMES:
        if all(name in cloud.attributes and cloud.attributes[name].ndim == 1 for name in names):
            uvs = np.stack([cloud.attributes.pop(name) for name in names], 1)
            return uvs.astype(float)[triangulation.faces]
    return None


def _read_face_properties(
    fields: dict[str, np.ndarray | RaggedArray],
    triangulation: Triangulation,
    comments: list[str],
    path: Path,
) -> Appearance:
    """Read the faces' colors, and the images of MeshLab's ``TextureFile`` comments."""
    scalars = {
        name: values[triangulation.polygon_indices]
        for name, values in fields.items()
        if isinstance(values, np.ndarray)
    }
    colors = build_attributes(scalars).get("color")
    reader = MaterialReader(path)
    materials = tuple(
        Material(texture=reader.read_texture(comment.removeprefix("TextureFile").strip()))
        for comment in comments
        if comment.startswith("TextureFile")
    )
    indices = scalars.get("texnumber", np.zeros(len(triangulation.faces)))
    indices = np.where((indices >= 0) & (indices < len(materials)), indices, -1).astype(np.int64)
    return Appearance(
        materials,
        indices if materials else None,
        face_colors=None if colors is None else convert_colors(colors, np.uint8),
        unreadable_files=tuple(reader.unreadable_files),
    )


def _select_vertex_indices(fields: dict[str, np.ndarray | RaggedArray]) -> RaggedArray:
    """Select a face element's ``vertex_indices`` or ``vertex_index``, or else its first list."""
    lists = {name: values for name, values in fields.items() if isinstance(values, RaggedArray)}
    if not lists:
        raise ValueError("its faces have no list of vertices")
    return lists[min(lists, key=lambda name: not name.startswith("vertex_ind"))]


def _split_strips(strips: RaggedArray) -> RaggedArray:
    """Convert triangle strips, in which -1 starts a new strip, to triangles."""
    indices = np.insert(strips.values.astype(np.int64), strips.lengths.cumsum(), -1)
    positions = np.arange(len(indices))
    last_breaks = np.maximum.accumulate(np.where(indices < 0, positions, -1))
    ends = positions[positions - last_breaks >= 3]
    faces = indices[ends[:, None] + (-2, -1, 0)]
    is_reversed = (ends - last_breaks[ends]) % 2 == 0
    faces[is_reversed] = faces[is_reversed, ::-1]
    faces = faces[(faces != np.roll(faces, 1, 1)).all(1)]  # repeated indices join two strips
    return RaggedArray(np.full(len(faces), 3), faces.ravel())


def _read_vertices(stream: BinaryIO, element: Element, options: ReadOptions) -> PointCloud:
    """Read the vertex element."""
    if element.has_lists:
        return _read_vertices_with_lists(stream, element, options)
    dtype = np.dtype([(prop.name, prop.dtype) for prop in element.properties])
    if element.is_text:
        lines = records.iterate_nonblank_lines(stream, element.count)
        fields, coordinates = records.read_text_records(lines, dtype, element.count, options)
    else:
        fields, coordinates = records.read_binary_records(stream, dtype, element.count, options)
    return records.build_cloud(fields, coordinates)


def _read_vertices_with_lists(
    stream: BinaryIO, element: Element, options: ReadOptions
) -> PointCloud:
    """Read vertices with list properties. A list of constant length becomes an attribute."""
    parsed = read_element(stream, element)
    fields = {}
    ragged_content: dict[str, tuple[str, ...]] = {}
    for name, declared_dtype, _ in element.properties:
        values = parsed[name]
        if isinstance(values, RaggedArray):
            if not values.values.size:
                continue
            if np.ptp(values.lengths):
                ragged_content[f"the lists named {name}"] = ()
                continue
            values = values.values.reshape(element.count, -1)
        if element.is_text and declared_dtype == np.float32:
            fields[name] = narrow_to_float32(values)
        else:
            fields[name] = values.astype(declared_dtype)

    dtype = np.dtype([(name, values.dtype, values.shape[1:]) for name, values in fields.items()])
    rows = np.empty(element.count, dtype)
    for name, values in fields.items():
        rows[name] = values
    cloud = records.build_cloud(*records.split_records([rows], dtype, element.count, options))
    cloud.headers[RESTRICTED_CONTENT_KEY] = ragged_content
    return cloud
