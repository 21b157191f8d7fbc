"""Reading GLB files as clouds and as meshes."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointmend.io.attributes import Fields
from pointmend.io.columns import ReadOptions
from pointmend.io.coordinates import check_point_count
from pointmend.io.formats.gltf.document import Document, map_texture_references
from pointmend.io.formats.materials import IMAGE_SIGNATURES
from pointmend.structures import Mesh, PointCloud
from pointmend.structures.appearance import Appearance, Material, Texture, convert_linear_to_srgb
from pointmend.structures.mesh import MeshMetadata, join_meshes

_TRIANGLES = 4
_TRIANGLE_STRIP = 5
_TRIANGLE_FAN = 6
# For the primitives that lack an attribute. White leaves the material's color unchanged.
_DEFAULT_VALUES: dict[str, Any] = {
    "color": (1, 1, 1),
    "alpha": 1,
    "normal": (0, 0, 0),
    "uv": (0, 0),
}


class _Part(NamedTuple):
    """One instance of a primitive, in the scene's frame."""

    mesh: Mesh
    attributes: Fields  # some of the keys of _DEFAULT_VALUES, each (V, ...)
    material_index: int


def read_glb(path: Path, options: ReadOptions) -> PointCloud:
    """Read the vertices of a GLB file.

    Args:
        path: File to read.
        options: What to read.

    Returns:
        The vertices in the scene's frame, with sRGB colors and normals if all parts have them.
    """
    with _wrap_document_errors():
        parts = _read_parts(Document(path.read_bytes()), options.with_attributes)
    attributes = _join_attributes(parts)
    shared_attributes = {
        name: values
        for name, values in attributes.items()
        if name != "uv" and all(name in part.attributes for part in parts)
    }
    return PointCloud(_join_geometry(parts).vertices, shared_attributes, up="y", unit="m")


def read_glb_mesh(path: Path, with_attributes: bool) -> Mesh:
    """Read a GLB file as a mesh.

    Args:
        path: File to read.
        with_attributes: Whether to read colors, normals, texture coordinates and materials.

    Returns:
        All parts as one mesh, in the scene's frame.
    """
    with _wrap_document_errors():
        document = Document(path.read_bytes())
        parts = _read_parts(document, with_attributes)
        mesh = _join_geometry(parts).with_metadata(MeshMetadata(up="y", unit="m"))
        if not with_attributes:
            return mesh
        appearance = _read_materials(document, parts)
    attributes = _join_attributes(parts)
    corner_arrays = {
        f"{name}s": attributes.pop(name)[mesh.faces]
        for name in ("uv", "normal")
        if name in attributes
    }
    return mesh.with_attributes(attributes).with_appearance(
        appearance.replace_arrays(corner_arrays)
    )


@contextmanager
def _wrap_document_errors() -> Iterator[None]:
    """Convert the errors that a malformed document causes to ``ValueError``."""
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            yield
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"its JSON chunk is not valid glTF: {error!r}") from error


def _read_parts(document: Document, with_attributes: bool) -> list[_Part]:
    """Read each instance of each primitive."""
    parts = []
    vertex_count = 0
    for primitive, transform in document.iterate_primitives():
        positions = document.read_accessor(primitive["attributes"]["POSITION"])
        vertex_count += len(positions)
        check_point_count(vertex_count)
        faces = _read_faces(document, primitive, len(positions))
        if np.linalg.det(transform[:3, :3]) < 0:  # glTF reverses the winding of a mirrored node
            faces = faces[:, ::-1]
        attributes = _read_attributes(document, primitive, transform) if with_attributes else {}
        if any(len(values) != len(positions) for values in attributes.values()):
            raise ValueError("has a primitive whose attributes differ in their counts")
        vertices = positions @ transform[:3, :3].T + transform[:3, 3]
        parts.append(_Part(Mesh(vertices, faces), attributes, primitive.get("material", -1)))
    return parts


def _read_faces(document: Document, primitive: Mapping[str, Any], vertex_count: int) -> np.ndarray:
    """Read a primitive's triangles, ``(F, 3)``. Points and lines have none."""
    indices = np.arange(vertex_count)
    if "indices" in primitive:
        indices = document.read_accessor(primitive["indices"])[:, 0].astype(np.int64)
        if len(indices) and not 0 <= indices.min() <= indices.max() < vertex_count:
            raise ValueError("a face refers to a vertex that does not exist")
    mode = primitive.get("mode", _TRIANGLES)
    if mode == _TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    if mode not in (_TRIANGLE_STRIP, _TRIANGLE_FAN):
        return np.empty((0, 3), np.int64)
    corners = np.arange(len(indices) - 2)[:, None] + np.arange(3)
    if mode == _TRIANGLE_FAN:
        corners[:, 0] = 0
    else:
        corners[1::2] = corners[1::2][:, [0, 2, 1]]
    return indices[corners]


def _read_attributes(
    document: Document, primitive: Mapping[str, Any], transform: np.ndarray
) -> Fields:
    """Read a primitive's sRGB colors, its normals in the scene's frame, and its UVs."""
    accessors = primitive["attributes"]
    attributes = {}
    if "COLOR_0" in accessors:
        colors = document.read_accessor(accessors["COLOR_0"])
        attributes["color"] = convert_linear_to_srgb(colors[:, [0, 1, 2]]).astype(np.float32)
        if colors.shape[1] == 4:
            attributes["alpha"] = colors[:, 3]
    if "NORMAL" in accessors:
        normals = document.read_accessor(accessors["NORMAL"]) @ np.linalg.pinv(transform[:3, :3])
        attributes["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    material = document.root["materials"][primitive["material"]] if "material" in primitive else {}
    uv_name = f"TEXCOORD_{_get_base_color_reference(material).get('texCoord', 0)}"
    if uv_name in accessors:  # glTF's origin is the upper left corner
        attributes["uv"] = document.read_accessor(accessors[uv_name]) * (1.0, -1.0) + (0, 1)
    return attributes


def _get_base_color_reference(material: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the ``textureInfo`` of a material's base color, which is empty if it has none."""
    return material.get("pbrMetallicRoughness", {}).get("baseColorTexture", {})


def _join_geometry(parts: list[_Part]) -> Mesh:
    """Concatenate the vertices and faces of any count of parts."""
    empty_mesh = Mesh(np.empty((0, 3)), np.empty((0, 3), np.int64))
    return join_meshes([empty_mesh, *(part.mesh for part in parts)])


def _join_attributes(parts: list[_Part]) -> Fields:
    """Concatenate each attribute that any part has."""
    attributes = {}
    for name, default in _DEFAULT_VALUES.items():
        if any(name in part.attributes for part in parts):
            arrays = [
                np.broadcast_to(
                    part.attributes.get(name, np.array(default, np.float32)),
                    (len(part.mesh.vertices), *np.shape(default)),
                )
                for part in parts
            ]
            attributes[name] = np.concatenate(arrays)
    return attributes


def _read_materials(document: Document, parts: list[_Part]) -> Appearance:
    """Read the materials with their embedded images, and assign them to the faces."""
    unreadable_files = []
    images: dict[int, bytes] = {}
    uv_set = 0

    def embed_texture(reference: dict[str, Any]) -> dict[str, Any] | None:
        texture = document.root["textures"][reference["index"]]
        source = texture.get("source")
        if source is not None and source not in images:
            images[source] = _read_image(document, source)
        has_image = source is not None and images[source].startswith(IMAGE_SIGNATURES)
        if not has_image or reference.get("texCoord", 0) != uv_set:
            unreadable_files.append(f"texture {reference['index']}")
            return None
        sampler = document.root["samplers"][texture["sampler"]] if "sampler" in texture else None
        return reference | {"index": Texture(images[source], sampler), "texCoord": 0}

    materials = []
    for definition in document.root.get("materials", []):
        uv_set = _get_base_color_reference(definition).get("texCoord", 0)
        embedded = map_texture_references(definition, embed_texture)
        factor = embedded.get("pbrMetallicRoughness", {}).get("baseColorFactor", (1, 1, 1, 1))
        color = tuple(np.array(factor, float).reshape(4).tolist())
        texture = _get_base_color_reference(embedded).get("index")
        materials.append(Material(str(embedded.get("name", "")), color, texture, embedded))
    if not materials:
        return Appearance()
    indices = np.array([part.material_index for part in parts], np.int64)
    face_counts = np.array([len(part.mesh.faces) for part in parts], np.int64)
    return Appearance(
        tuple(materials), indices.repeat(face_counts), unreadable_files=tuple(unreadable_files)
    )


def _read_image(document: Document, index: int) -> bytes:
    """Return an embedded image's bytes, or none for an external file, which is never opened."""
    image = document.root["images"][index]
    if "bufferView" in image:
        return bytes(document.get_view(image["bufferView"]))
    return base64.b64decode(image["uri"].partition(";base64,")[2])
