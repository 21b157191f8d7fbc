"""The GLB container: its JSON document, accessors and node hierarchy."""

import json
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pointmend.io.coordinates import check_point_count

COMPONENT_TYPES = {5120: "<i1", 5121: "<u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
FILE_HEADER = struct.Struct("<4sII")  # magic, version, file size
CHUNK_HEADER = struct.Struct("<I4s")  # size, type
# By the end of the extension's name.
_COMPRESSIONS = {"KHR_draco_mesh_compression": "Draco", "_meshopt_compression": "meshopt"}


class Document:
    """A parsed GLB file. Malformed JSON raises ``LookupError`` or ``TypeError`` on access.

    Args:
        data: Content of the file.

    Attributes:
        root: The JSON chunk.
    """

    def __init__(self, data: bytes) -> None:
        if data[:4] != b"glTF" or len(data) < FILE_HEADER.unpack_from(data)[2]:
            raise ValueError("is truncated, or is not a GLB file")
        json_size, _ = CHUNK_HEADER.unpack_from(data, FILE_HEADER.size)
        json_start = FILE_HEADER.size + CHUNK_HEADER.size
        self.root = json.loads(data[json_start : json_start + json_size])
        self._buffer = memoryview(data)[json_start + json_size + CHUNK_HEADER.size :]
        self._check_positions()

    def get_view(self, index: int) -> memoryview:
        """Get the bytes of a buffer view.

        Args:
            index: Index into ``bufferViews``.

        Returns:
            A slice of the binary chunk.
        """
        view = self.root["bufferViews"][index]
        if "uri" in self.root["buffers"][view["buffer"]]:
            raise ValueError("keeps its geometry outside its binary chunk; export one GLB file")
        return self._buffer[view.get("byteOffset", 0) :][: view["byteLength"]]

    def read_accessor(self, index: int) -> np.ndarray:
        """Decode an accessor, which may be interleaved, sparse or normalized.

        Args:
            index: Index into ``accessors``.

        Returns:
            The values, ``(N, K)``; float32 if they are normalized integers.
        """
        accessor = self.root["accessors"][index]
        dtype = np.dtype(COMPONENT_TYPES[accessor["componentType"]])
        shape = (accessor["count"], COMPONENT_COUNTS[accessor["type"]])
        if "bufferView" in accessor:
            values = self._read_array(accessor, shape, dtype)
        else:
            check_point_count(shape[0])
            values = np.zeros(shape, dtype)
        if "sparse" in accessor:
            sparse = accessor["sparse"]
            index_dtype = np.dtype(COMPONENT_TYPES[sparse["indices"]["componentType"]])
            rows = self._read_array(sparse["indices"], (sparse["count"], 1), index_dtype)[:, 0]
            values[rows] = self._read_array(sparse["values"], (len(rows), shape[1]), dtype)
        if accessor.get("normalized") and dtype.kind != "f":
            return (values / np.float32(np.iinfo(dtype).max)).clip(-1).astype(np.float32)
        return values

    def iterate_primitives(self) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        """Traverse the default scene.

        Yields:
            Each instance of a primitive that has positions, and its transform, ``(4, 4)``.
        """
        nodes = self.root.get("nodes", [])
        if self.root.get("scenes"):
            roots = self.root["scenes"][self.root.get("scene", 0)].get("nodes", [])
        else:
            children = {child for node in nodes for child in node.get("children", [])}
            roots = [index for index in range(len(nodes)) if index not in children]
        stack = [(index, np.eye(4)) for index in reversed(roots)]
        visited = set()
        while stack:
            index, parent_transform = stack.pop()
            if index in visited:
                raise ValueError(f"its node {index} has several parents, or is its own ancestor")
            visited.add(index)
            node = nodes[index]
            transform = parent_transform @ _build_node_transform(node)
            stack += [(child, transform) for child in reversed(node.get("children", []))]
            if "mesh" in node:
                for primitive in self.root["meshes"][node["mesh"]]["primitives"]:
                    if "POSITION" in primitive["attributes"]:
                        yield primitive, transform

    def _read_array(
        self, reference: Mapping[str, Any], shape: tuple[int, int], dtype: np.dtype
    ) -> np.ndarray:
        """Copy an array out of a buffer view. NumPy checks that it lies within the view."""
        view_index = reference["bufferView"]
        stride = self.root["bufferViews"][view_index].get("byteStride", 0)
        strides = (max(stride, shape[1] * dtype.itemsize), dtype.itemsize)
        offset = reference.get("byteOffset", 0)
        return np.ndarray(shape, dtype, self.get_view(view_index), offset, strides).copy()

    def _check_positions(self) -> None:
        """Raise ``ValueError`` if the geometry is compressed, absent or too large."""
        has_missing_positions = False
        extensions = [*self.root.get("extensionsRequired", [])]
        for mesh in self.root.get("meshes", []):
            for primitive in mesh["primitives"]:
                if "POSITION" in primitive["attributes"]:
                    accessor = self.root["accessors"][primitive["attributes"]["POSITION"]]
                    check_point_count(accessor["count"])
                    if "bufferView" not in accessor and "sparse" not in accessor:
                        has_missing_positions = True
                        extensions += primitive.get("extensions", [])
        for ending, compression in _COMPRESSIONS.items():
            if any(str(extension).endswith(ending) for extension in extensions):
                raise ValueError(
                    f"is compressed with {compression}; export it again without compression"
                )
        if has_missing_positions:
            raise ValueError("has a mesh whose points are not in the file")


def map_texture_references(
    material: Mapping[str, Any], convert: Callable[[dict[str, Any]], dict[str, Any] | None]
) -> dict[str, Any]:
    """Copy a material, and convert each ``textureInfo`` in it, also those of extensions.

    Args:
        material: A glTF ``material``, or an object nested in one.
        convert: Returns the replacement of a ``textureInfo``, or None to remove it.

    Returns:
        The copy.
    """
    result = {}
    for key, value in material.items():
        if isinstance(value, dict):
            is_texture = key.endswith("Texture") and "index" in value
            value = convert(value) if is_texture else map_texture_references(value, convert)
        if value is not None:
            result[key] = value
    return result


def _build_node_transform(node: Mapping[str, Any]) -> np.ndarray:
    """Build a node's local matrix, ``(4, 4)``."""
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    transform = np.eye(4)
    if "rotation" in node:
        transform[:3, :3] = Rotation.from_quat(node["rotation"]).as_matrix()
    transform[:3, :3] *= node.get("scale", 1)
    transform[:3, 3] = node.get("translation", 0)
    return transform
