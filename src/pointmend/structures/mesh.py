"""Triangle meshes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointmend.structures.appearance import Appearance
from pointmend.structures.cloud import PointCloud
from pointmend.structures.geodetic import convert_to_local_meters
from pointmend.structures.similarity import build_rotation_matrix

_MIN_NORM = 1e-30  # avoids a division by zero


class MeshMetadata(NamedTuple):
    """What the coordinates of a mesh mean. Each field is as in ``PointCloud``.

    Attributes:
        crs: The coordinate reference system.
        up: The up axis.
        degrees: Whether x is longitude and y is latitude.
        unit: The symbol of the length unit.
    """

    crs: str | None = None
    up: str | None = None
    degrees: bool = False
    unit: str | None = None

    @staticmethod
    def from_cloud(cloud: PointCloud) -> "MeshMetadata":
        """Copy the metadata of a cloud.

        Args:
            cloud: Any cloud.

        Returns:
            The metadata for a mesh in the cloud's frame.
        """
        return MeshMetadata(cloud.crs, cloud.up, cloud.degrees, cloud.unit)


class Mesh(NamedTuple):
    """A triangle mesh.

    Only the normals and the volume depend on the winding: counterclockwise, seen from outside.

    Attributes:
        vertices: Coordinates, ``(V, 3)``.
        faces: Indices into ``vertices``, ``(F, 3)``.
    """

    vertices: np.ndarray
    faces: np.ndarray

    @property
    def attributes(self) -> Mapping[str, np.ndarray]:
        """Per-vertex arrays by name, as in ``PointCloud``. See ``with_attributes``."""
        return getattr(self, "_attributes", {})

    @property
    def metadata(self) -> MeshMetadata:
        """The coordinate system, up axis and unit. See ``with_metadata``."""
        return getattr(self, "_metadata", MeshMetadata())

    @property
    def appearance(self) -> Appearance | None:
        """The materials and per-corner data of a mesh from a file. See ``with_appearance``."""
        return getattr(self, "_appearance", None)

    def with_attributes(self, attributes: Mapping[str, np.ndarray]) -> "Mesh":
        """Attach per-vertex attributes.

        Args:
            attributes: Arrays by name, each ``(V, ...)``.

        Returns:
            A mesh that still unpacks to vertices and faces. Meshes that are derived from it have
            no attributes.
        """
        return self._attach(_attributes=dict(attributes))

    def with_metadata(self, metadata: MeshMetadata) -> "Mesh":
        """Attach metadata, as ``with_attributes`` attaches attributes.

        Args:
            metadata: What the coordinates mean.

        Returns:
            A mesh with the same attributes and appearance.
        """
        return self._attach(_metadata=metadata)

    def with_appearance(self, appearance: Appearance | None) -> "Mesh":
        """Attach materials and per-corner data, as ``with_attributes`` attaches attributes.

        Args:
            appearance: Its arrays have one row per face.

        Returns:
            A mesh with the same attributes and metadata.
        """
        return self._attach(_appearance=appearance)

    def declare_up_axis(self, up: str | None) -> "Mesh":
        """Set the up axis in the metadata, without moving any vertex.

        Args:
            up: An axis such as ``"z"`` or ``"-y"``. None and ``"auto"`` keep the mesh's own.

        Returns:
            A mesh with the same attributes and appearance.
        """
        return self if up in (None, "auto") else self.with_metadata(self.metadata._replace(up=up))

    def to_cloud(self) -> PointCloud:
        """Discard the faces.

        Returns:
            All vertices, with their attributes and the metadata.
        """
        return PointCloud(self.vertices, dict(self.attributes), **self.metadata._asdict())

    def convert_degrees_to_meters(self) -> "Mesh":
        """Convert longitude and latitude to meters east and north of the first vertex.

        Returns:
            The converted vertices and the faces, or the mesh itself if it is not in degrees.
        """
        if not self.metadata.degrees:
            return self
        return Mesh(convert_to_local_meters(self.vertices, self.metadata.unit), self.faces)

    def _attach(self, **fields: Any) -> "Mesh":
        """Copy the mesh with all that is attached to it, and set ``fields``."""
        mesh = _AttributedMesh(*self)
        vars(mesh).update(getattr(self, "__dict__", {}), **fields)
        return mesh

    def _compute_area_vectors(self) -> np.ndarray:
        """Compute each face's normal, scaled by its area, ``(F, 3)``."""
        a, b, c = (self.vertices.take(indices, 0) for indices in self.faces.T)
        return np.cross(b - a, c - a) / 2

    def face_areas(self) -> np.ndarray:
        """Compute the area of each face.

        Returns:
            The areas, ``(F,)``.
        """
        return _compute_norms(self._compute_area_vectors())

    def face_normals(self) -> np.ndarray:
        """Compute the normal of each face.

        Returns:
            Unit vectors, ``(F, 3)``; zero for a degenerate face.
        """
        return _normalize_rows(self._compute_area_vectors())

    def vertex_normals(self) -> np.ndarray:
        """Compute the normal of each vertex, as the area-weighted mean over its faces.

        Returns:
            Unit vectors, float32, ``(V, 3)``; zero for a vertex without faces.
        """
        vertex_indices = self.faces.ravel()
        sums = [
            np.bincount(vertex_indices, component.repeat(3), len(self.vertices))
            for component in self._compute_area_vectors().T
        ]
        return _normalize_rows(np.stack(sums, 1)).astype(np.float32)

    def volume(self) -> float:
        """Compute the volume of a watertight mesh.

        Returns:
            The enclosed volume, in the cubed units of the vertices, or in cubic meters if they are
            in degrees.
        """
        if self.metadata.degrees:
            return self.convert_degrees_to_meters().volume()
        first_corners = self.vertices[self.faces[:, 0]] - self.vertices.mean(0, dtype=float)
        return float(np.einsum("ij,ij->", first_corners, self._compute_area_vectors()) / 3)

    def moved(self, x: float = 0, y: float = 0, z: float = 0) -> "Mesh":
        """Translate the mesh.

        Args:
            x: Offset along x.
            y: Offset along y.
            z: Offset along z.

        Returns:
            The translated mesh.
        """
        return Mesh(self.vertices + np.array((x, y, z)), self.faces)

    def scaled(self, factors: ArrayLike) -> "Mesh":
        """Scale the mesh about the origin.

        Args:
            factors: A scalar, or one factor per axis, ``(3,)``.

        Returns:
            The scaled mesh.
        """
        return Mesh(self.vertices * factors, self.faces)

    def turned(self, axis: str, angle: float) -> "Mesh":
        """Rotate the mesh about a coordinate axis.

        Args:
            axis: ``"x"``, ``"y"`` or ``"z"``.
            angle: Right-handed angle in radians.

        Returns:
            The rotated mesh.
        """
        return Mesh(self.vertices @ build_rotation_matrix(axis, angle).T, self.faces)

    def mirrored(self, axis: str = "z") -> "Mesh":
        """Join the mesh with its mirror image.

        Args:
            axis: The coordinate that the reflection negates: ``"x"``, ``"y"`` or ``"z"``.

        Returns:
            A mesh with twice the vertices and faces.
        """
        return join_meshes([self, self.scaled([-1 if name == axis else 1 for name in "xyz"])])

    def normalised(self) -> "Mesh":
        """Move the mesh into PCN's canonical frame.

        Returns:
            The mesh with its bounding box centered at the origin, and a diagonal of 1.
        """
        lower = self.vertices.min(0)
        upper = self.vertices.max(0)
        centered_vertices = self.vertices - (lower + upper) / 2
        return Mesh(centered_vertices / np.linalg.norm(upper - lower), self.faces)


class _AttributedMesh(Mesh):
    """A mesh with an instance dictionary, which a named tuple lacks."""


def _compute_norms(vectors: np.ndarray) -> np.ndarray:
    """Compute the lengths, ``(N,)``, of ``vectors``, ``(N, 3)``."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale ``vectors``, ``(N, 3)``, to unit length. Zero vectors stay zero."""
    return vectors / _compute_norms(vectors).clip(_MIN_NORM)[:, None]


def find_unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group equal rows, several times faster than ``np.unique`` with ``axis=0``.

    Args:
        rows: Numbers, ``(N, K)``.

    Returns:
        The index of each group's first row, ``(G,)``, in the rows' lexicographic order, and each
        row's group, ``(N,)``.
    """
    order = np.lexsort(rows.T[::-1])
    sorted_rows = rows[order]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (sorted_rows[1:] != sorted_rows[:-1]).any(1)
    groups = np.empty(len(rows), np.int64)
    groups[order] = np.cumsum(is_first) - 1
    return order[is_first], groups


def join_meshes(meshes: Iterable[Mesh]) -> Mesh:
    """Concatenate meshes, without merging vertices.

    Args:
        meshes: At least one mesh.

    Returns:
        One mesh, without attributes.
    """
    vertices = []
    faces = []
    vertex_count = 0
    for mesh in meshes:
        vertices.append(mesh.vertices)
        faces.append(mesh.faces + vertex_count)
        vertex_count += len(mesh.vertices)
    return Mesh(np.concatenate(vertices), np.concatenate(faces))


def merge_labeled_meshes(meshes: Sequence[Mesh]) -> Mesh:
    """Concatenate meshes, and label each vertex with the mesh that it came from.

    Args:
        meshes: At least one mesh.

    Returns:
        One mesh with the attributes that all inputs have, and the attribute ``object``: the
        input's index from 1, int32, ``(V,)``. It has the first input's metadata, and no appearance.
    """
    attributes = {
        name: np.concatenate([mesh.attributes[name] for mesh in meshes])
        for name in meshes[0].attributes
        if all(name in mesh.attributes for mesh in meshes)
    }
    labels = np.arange(1, len(meshes) + 1, dtype=np.int32)
    attributes["object"] = labels.repeat([len(mesh.vertices) for mesh in meshes])
    return join_meshes(meshes).with_attributes(attributes).with_metadata(meshes[0].metadata)
