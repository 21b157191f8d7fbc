"""Closed meshes that a completed shape must neither touch nor overlap."""

from collections.abc import Sequence

import numpy as np

from pointmend.geometry.neighbors import find_nearest
from pointmend.geometry.triangle_tree import TriangleTree
from pointmend.inference.meshing import isosurface
from pointmend.inference.meshing.isosurface import Volume
from pointmend.structures import Mesh

# In the network's frame. It survives float32 rounding at 1,000 object sizes from the origin.
_MIN_GAP = 2e-4
_CONTACT_MARGIN = 0.2  # in cells
_COLUMN_OFFSET = (1.41e-4, 1.73e-4, 0)  # so that no column runs along an edge of a regular mesh
# Cells at a contact are clipped to 1, and lowered by this much in each round. So the surface first
# retreats within its cubes, and leaves them only if it still touches.
_EROSION_STEP = 0.7


class Obstacles:
    """The meshes of other objects, in the frame of one shape.

    Args:
        meshes: Watertight meshes whose faces wind outward.
    """

    def __init__(self, meshes: Sequence[Mesh] = ()) -> None:
        self._meshes = [(mesh, _compute_box(mesh.vertices)) for mesh in meshes]

    def find_touching_faces(self, mesh: Mesh) -> np.ndarray:
        """Find the faces of a mesh that touch or cross an obstacle's surface.

        Args:
            mesh: A mesh with at least one vertex.

        Returns:
            A mask, ``(F,)``.
        """
        is_touching = np.zeros(len(mesh.faces), bool)
        for obstacle in self._select_meshes(mesh.vertices):
            triangles = obstacle.vertices[obstacle.faces[_select_faces(obstacle, mesh.vertices)]]
            if len(triangles):
                indices = _select_faces(mesh, triangles.reshape(-1, 3))
                queries = mesh.vertices[mesh.faces[indices]]
                rows, _ = TriangleTree(triangles).find_touching_pairs(queries, _MIN_GAP, _MIN_GAP)
                is_touching[indices[rows]] = True
        return is_touching

    def extract_mesh(self, occupancy: Volume) -> Mesh:
        """Remove the obstacles from a shape, in place, and extract what remains.

        Args:
            occupancy: A field with at least one positive value.

        Returns:
            The zero level, as from ``isosurface.extract_mesh``. It touches no obstacle, unless
            nothing else would remain of the shape.
        """
        original = isosurface.extract_mesh(occupancy)
        values = occupancy.values
        nearby = self._select_meshes(original.vertices)
        is_changed = sum(_subtract_mesh(occupancy, obstacle) for obstacle in nearby) > 0
        # An obstacle's corners and thin parts can lie between the cells, so erode until none touch.
        while (values > 0).any():
            mesh = isosurface.extract_mesh(occupancy) if is_changed else original
            centers = mesh.vertices[mesh.faces[self.find_touching_faces(mesh)]].mean(1)
            if not len(centers):
                return mesh
            corners = occupancy.to_grid(centers).astype(int)[:, None] + isosurface.CUBE_CORNERS
            cells = tuple(corners.reshape(-1, 3).T)
            values[cells] = values[cells].clip(max=1) - _EROSION_STEP
            is_changed = True
        return original

    def _select_meshes(self, points: np.ndarray) -> list[Mesh]:
        """Return the obstacles whose boxes overlap that of ``points``, ``(N, 3)``."""
        if not self._meshes:
            return []
        lower, upper = _compute_box(points)
        return [
            mesh for mesh, (start, end) in self._meshes if ((start < upper) & (lower < end)).all()
        ]


def _compute_box(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners, each ``(3,)``, of a box around ``points`` with a margin of the gap."""
    coordinates = np.ascontiguousarray(points.T)
    return coordinates.min(1) - _MIN_GAP, coordinates.max(1) + _MIN_GAP


def _select_faces(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    """Return the indices of the faces whose boxes overlap that of ``points``, ``(N, 3)``."""
    lower, upper = _compute_box(points)
    # One bit for each side of the box that a vertex is beyond.
    sides = np.packbits(np.hstack([mesh.vertices < lower, mesh.vertices > upper]), 1)[:, 0]
    a, b, c = sides.take(mesh.faces.T)
    return np.flatnonzero((a & b & c) == 0)


def _subtract_mesh(volume: Volume, mesh: Mesh) -> bool:
    """Remove a closed mesh and a margin from a shape, in place. Return whether they overlapped."""
    values = volume.values
    is_enclosed = _find_enclosed_cells(mesh, volume)
    is_inside = values > 0
    if not (is_enclosed & is_inside).any():
        return False
    values[is_enclosed] = values[is_enclosed].clip(max=-1)
    is_near = isosurface.dilate_cells(isosurface.find_boundary_cells(is_enclosed), 1) & is_inside
    cells = np.nonzero(is_near)
    positions = volume.to_world(np.stack(cells, 1))
    _, indices = find_nearest(positions, mesh.vertices)
    offsets = positions - mesh.vertices[indices]
    distances = np.abs((offsets * mesh.vertex_normals()[indices]).sum(1)) / volume.spacing
    margins = np.where(is_enclosed[cells], -distances, distances) - _CONTACT_MARGIN
    values[cells] = np.where(is_enclosed[cells], margins, np.minimum(values[cells], margins))
    return True


def _find_enclosed_cells(mesh: Mesh, volume: Volume) -> np.ndarray:
    """Find the cells inside a closed mesh, ``(X, Y, Z)``, by its winding number along z."""
    width, height, depth = volume.values.shape
    vertices = volume.to_grid(mesh.vertices.astype(float)) + _COLUMN_OFFSET
    column_box = np.array([[0, 0, vertices[:, 2].min()], [width, height, depth]])
    triangles = vertices[mesh.faces[_select_faces(Mesh(vertices, mesh.faces), column_box)]]
    columns = np.indices((width, height)).reshape(2, -1).T
    # Each column's line, as a triangle without area.
    lines = np.zeros((len(columns), 3, 3))
    lines[..., :2] = columns[:, None]
    lines[..., 2] = column_box[[0, 1, 1], 2]
    rows, face_indices = TriangleTree(triangles).find_touching_pairs(lines, 0)

    x, y = columns[rows].T
    a, b, c = triangles[face_indices].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a).T
    with np.errstate(divide="ignore", invalid="ignore"):  # a face along z does not count
        z = a[:, 2] - (normals[0] * (x - a[:, 0]) + normals[1] * (y - a[:, 1])) / normals[2]
    crossings = np.zeros((width, height, depth + 1), np.int8)
    next_cells = np.ceil(np.nan_to_num(z).clip(0, depth)).astype(int)
    np.subtract.at(crossings, (x, y, next_cells), np.sign(normals[2]).astype(np.int8))
    return crossings[..., :-1].cumsum(2, np.int8) > 0
