"""Writing GLB files: y up, in meters where the unit is known, and with linear colors."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pointmend.io.formats.gltf.document import (
    CHUNK_HEADER,
    COMPONENT_COUNTS,
    COMPONENT_TYPES,
    FILE_HEADER,
    map_texture_references,
)
from pointmend.io.formats.mesh_utils import (
    describe_metric_origin,
    describe_omitted_content,
    vertices_fit_float32,
)
from pointmend.structures import Mesh
from pointmend.structures.appearance import Appearance, Material, Texture, convert_srgb_to_linear
from pointmend.structures.cloud import convert_colors
from pointmend.structures.geodetic import METERS_PER_UNIT, convert_to_local_meters
from pointmend.structures.mesh import find_unique_rows, join_meshes
from pointmend.structures.similarity import UPRIGHT_ROTATIONS

_COMPONENT_CODES = {np.dtype(dtype): code for code, dtype in COMPONENT_TYPES.items()}
_ACCESSOR_TYPES = {count: name for name, count in COMPONENT_COUNTS.items()}
_ARRAY_BUFFER = 34962
_ELEMENT_ARRAY_BUFFER = 34963
_STORED_CONTENT = ("color", "alpha", "uvs", "materials", "textures", "face_colors", "gltf", "up")


def write_glb_mesh(stream: BinaryIO, mesh: Mesh, path: Path) -> list[str]:
    """Write a GLB file with one node.

    Args:
        stream: Destination.
        mesh: Mesh to write.
        path: Unused, as GLB embeds its images.

    Returns:
        Warnings about omitted data and changed coordinates.
    """
    return write_glb_scene(stream, {"mesh": mesh}, path)


def write_glb_scene(stream: BinaryIO, meshes: Mapping[str, Mesh], path: Path) -> list[str]:
    """Write a GLB file with one node per mesh.

    Args:
        stream: Destination.
        meshes: Meshes by name. They share the frame and the metadata of the first.
        path: Unused, as GLB embeds its images.

    Returns:
        Warnings about omitted data and changed coordinates.
    """
    metadata = next(iter(meshes.values())).metadata
    vertices = join_meshes(meshes.values()).vertices.astype(float)
    changes = []
    scale = METERS_PER_UNIT.get(metadata.unit or "m", 1.0)
    if metadata.degrees:
        changes.append(describe_metric_origin(vertices))
        vertices = convert_to_local_meters(vertices, metadata.unit)
    elif scale != 1:
        vertices *= scale
        changes.append(f"converted from {metadata.unit} to meters")
    rotation = UPRIGHT_ROTATIONS[metadata.up or "y"]
    if metadata.up not in (None, "y"):
        changes.append(f"rotated from {metadata.up} up to y up")

    builder = _DocumentBuilder()
    boundaries = np.cumsum([len(mesh.vertices) for mesh in meshes.values()])[:-1]
    for name, positions in zip(meshes, np.split(vertices @ rotation.T, boundaries), strict=True):
        builder.add_node(name, meshes[name], positions, rotation)
    builder.write(stream)
    notes = [f"The mesh is {' and '.join(changes)}, as glTF requires."] if changes else []
    return notes + describe_omitted_content("GLB", meshes.values(), (*_STORED_CONTENT, "degrees"))


class _DocumentBuilder:
    """Collects the JSON arrays and the binary chunk of a GLB file."""

    def __init__(self) -> None:
        self._arrays: dict[str, list[Any]] = defaultdict(list)
        self._buffer = bytearray()
        self._image_indices: dict[bytes, int] = {}

    def add_node(self, name: str, mesh: Mesh, positions: np.ndarray, rotation: np.ndarray) -> None:
        """Add a mesh at ``positions``, ``(V, 3)``, with one primitive for each material."""
        # GLB stores vertices as float32, but a node's translation with every digit.
        offset = np.zeros(3) if vertices_fit_float32(positions) else positions.mean(0)
        appearance = mesh.appearance or Appearance()
        vertex_arrays, corner_arrays = _collect_attributes(mesh, rotation)
        vertex_arrays["POSITION"] = positions - offset
        material_indices = appearance.material_indices
        if material_indices is None:
            material_indices = np.full(len(mesh.faces), -1)

        primitives = []
        for material_index in np.unique(material_indices):
            is_selected = material_indices == material_index
            vertex_indices = mesh.faces[is_selected].ravel()
            corners = {
                semantic: values[is_selected].reshape(len(vertex_indices), -1)
                for semantic, values in corner_arrays.items()
            }
            # glTF has one index per corner, so a seam splits its vertices.
            rows, indices = find_unique_rows(np.column_stack([vertex_indices, *corners.values()]))
            arrays = {key: values[vertex_indices[rows]] for key, values in vertex_arrays.items()}
            arrays |= {semantic: values[rows] for semantic, values in corners.items()}
            primitive: dict[str, Any] = {
                "attributes": {
                    semantic: self._add_accessor(values.astype("<f4"), _ARRAY_BUFFER)
                    for semantic, values in arrays.items()
                },
                "indices": self._add_accessor(
                    indices.astype("<u4")[:, None], _ELEMENT_ARRAY_BUFFER
                ),
            }
            if material_index >= 0:
                material = appearance.materials[material_index]
                primitive["material"] = self._add_material(material, "TEXCOORD_0" in arrays)
            primitives.append(primitive)
        mesh_index = self._append("meshes", {"name": name, "primitives": primitives})
        self._append("nodes", {"name": name, "mesh": mesh_index, "translation": offset.tolist()})

    def write(self, stream: BinaryIO) -> None:
        """Write the file."""
        root: dict[str, Any] = {
            "asset": {"version": "2.0", "generator": "pointmend"},
            "scene": 0,
            "scenes": [{"nodes": list(range(len(self._arrays["nodes"])))}],
            "buffers": [{"byteLength": len(self._buffer)}],
            **self._arrays,
        }
        extensions = _find_extension_names(root.get("materials", []))
        if extensions:
            root["extensionsUsed"] = sorted(extensions)
        text = json.dumps(root, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        size = FILE_HEADER.size + 2 * CHUNK_HEADER.size + len(text) + len(self._buffer)
        stream.write(FILE_HEADER.pack(b"glTF", 2, size))
        stream.write(CHUNK_HEADER.pack(len(text), b"JSON") + text)
        stream.write(CHUNK_HEADER.pack(len(self._buffer), b"BIN\0"))
        stream.write(self._buffer)

    def _append(self, array_name: str, item: Any) -> int:
        """Append to one of the document's arrays, and return the item's index."""
        self._arrays[array_name].append(item)
        return len(self._arrays[array_name]) - 1

    def _add_view(self, data: bytes, **fields: int) -> int:
        """Append bytes to the binary chunk, which stays aligned to four bytes."""
        view = {"buffer": 0, "byteOffset": len(self._buffer), "byteLength": len(data), **fields}
        self._buffer += data + b"\0" * (-len(data) % 4)
        return self._append("bufferViews", view)

    def _add_accessor(self, values: np.ndarray, target: int) -> int:
        """Add an array, ``(N, K)``."""
        accessor = {
            "bufferView": self._add_view(values.tobytes(), target=target),
            "componentType": _COMPONENT_CODES[values.dtype],
            "count": len(values),
            "type": _ACCESSOR_TYPES[values.shape[1]],
            "min": np.nan_to_num(values.min(0)).tolist(),
            "max": np.nan_to_num(values.max(0)).tolist(),
        }
        return self._append("accessors", accessor)

    def _add_material(self, material: Material, has_uvs: bool) -> int:
        """Add a material, and its textures if the primitive can address them."""
        definition = material.gltf
        if definition is None:
            shading: dict[str, Any] = {"baseColorFactor": list(material.color), "metallicFactor": 0}
            if material.texture:
                shading["baseColorTexture"] = {"index": material.texture}
            alpha_mode = "BLEND" if material.color[3] < 1 else "OPAQUE"
            definition = {
                "name": material.name,
                "pbrMetallicRoughness": shading,
                "alphaMode": alpha_mode,
            }

        def add_reference(reference: dict[str, Any]) -> dict[str, Any] | None:
            return reference | {"index": self._add_texture(reference["index"])} if has_uvs else None

        return self._append("materials", map_texture_references(definition, add_reference))

    def _add_texture(self, texture: Texture) -> int:
        """Add a texture. Equal images are stored once."""
        if texture.data not in self._image_indices:
            view_index = self._add_view(texture.data)
            image = {"bufferView": view_index, "mimeType": f"image/{texture.media_subtype}"}
            self._image_indices[texture.data] = self._append("images", image)
        definition = {"source": self._image_indices[texture.data]}
        if texture.sampler is not None:
            definition["sampler"] = self._append("samplers", texture.sampler)
        return self._append("textures", definition)


def _collect_attributes(
    mesh: Mesh, rotation: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return arrays by glTF semantic: per vertex, ``(V, K)``, and per corner, ``(F, 3, K)``."""
    vertex_arrays = {}
    corner_arrays = {}
    appearance = mesh.appearance or Appearance()
    if "color" in mesh.attributes:
        colors = convert_srgb_to_linear(convert_colors(mesh.attributes["color"], np.float32))
        if "alpha" in mesh.attributes:
            colors = np.column_stack([colors, convert_colors(mesh.attributes["alpha"], np.float32)])
        vertex_arrays["COLOR_0"] = colors
    elif appearance.face_colors is not None:
        colors = convert_srgb_to_linear(appearance.face_colors / 255)
        corner_arrays["COLOR_0"] = colors[:, None].repeat(3, 1)
    if appearance.uvs is not None:
        corner_arrays["TEXCOORD_0"] = appearance.uvs * (1, -1) + (0, 1)

    metric_mesh = mesh.convert_degrees_to_meters()
    if appearance.normals is not None:
        normals = _normalize_normals(appearance.normals, metric_mesh.face_normals()[:, None])
        corner_arrays["NORMAL"] = normals @ rotation.T
    elif "normal" in mesh.attributes or mesh.appearance is None:
        # A file without normals stays without them, so that viewers shade its creases flat.
        computed = metric_mesh.vertex_normals()
        normals = _normalize_normals(mesh.attributes.get("normal", computed), computed)
        vertex_arrays["NORMAL"] = normals @ rotation.T
    return vertex_arrays, corner_arrays


def _normalize_normals(normals: np.ndarray, defaults: np.ndarray) -> np.ndarray:
    """Scale ``normals``, ``(..., 3)``, to the unit length that glTF requires, or replace them."""
    for replacement in (defaults, (0, 1, 0)):
        is_valid = np.linalg.norm(normals, axis=-1, keepdims=True) > 0
        normals = np.where(is_valid, normals, replacement)
    return normals / np.linalg.norm(normals, axis=-1, keepdims=True)


def _find_extension_names(objects: list[Any]) -> set[str]:
    """Find the extensions that JSON objects use, at any depth."""
    names: set[str] = set()
    for value in objects:
        if isinstance(value, dict):
            names |= {*value.get("extensions", ())} | _find_extension_names(list(value.values()))
    return names
