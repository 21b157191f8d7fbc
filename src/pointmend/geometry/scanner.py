"""A virtual depth camera with the intrinsics and poses of the PCN dataset's partial scans."""

from dataclasses import dataclass

import numpy as np
import torch

from pointmend import ops
from pointmend.geometry.resampling import subsample_evenly
from pointmend.geometry.surface_sampling import get_kernel_arrays
from pointmend.ops.backends.numba.jit import jit_kernel
from pointmend.structures import Mesh
from pointmend.structures.similarity import build_rotation_matrix

_RADIUS_QUERY_COUNT = 512
_RADIUS_NEIGHBOR_COUNT = 6


@jit_kernel
def _rasterize_triangles(projected: np.ndarray, faces: np.ndarray, image: np.ndarray) -> None:
    """Keep the largest inverse depth in each pixel of ``image``, ``(H, W)``.

    ``projected``, ``(V, 3)``, holds u, v and the inverse depth of each vertex.
    """
    height, width = image.shape
    for face in range(len(faces)):
        a = faces[face, 0]
        b = faces[face, 1]
        c = faces[face, 2]
        au = projected[a, 0]
        av = projected[a, 1]
        bu = projected[b, 0]
        bv = projected[b, 1]
        cu = projected[c, 0]
        cv = projected[c, 1]
        area = (bu - au) * (cv - av) - (cu - au) * (bv - av)
        if abs(area) < 1e-12:
            continue
        inverse_area = 1 / area
        min_u = max(int(np.ceil(min(au, bu, cu))), 0)
        max_u = min(int(np.floor(max(au, bu, cu))), width - 1)
        min_v = max(int(np.ceil(min(av, bv, cv))), 0)
        max_v = min(int(np.floor(max(av, bv, cv))), height - 1)
        for v in range(min_v, max_v + 1):
            for u in range(min_u, max_u + 1):
                weight_a = ((bu - u) * (cv - v) - (cu - u) * (bv - v)) * inverse_area
                weight_b = ((cu - u) * (av - v) - (au - u) * (cv - v)) * inverse_area
                weight_c = 1 - weight_a - weight_b
                if min(weight_a, weight_b, weight_c) >= -1e-9:  # no cracks along shared edges
                    value = (
                        weight_a * projected[a, 2]
                        + weight_b * projected[b, 2]
                        + weight_c * projected[c, 2]
                    )
                    image[v, u] = max(image[v, u], value)


@jit_kernel
def _find_visible_points(
    projected: np.ndarray, radius: float, focal: float, point_indices: np.ndarray
) -> None:
    """Store each pixel's nearest point, unless the splat of another point occludes it.

    ``projected``, ``(N, 3)``, holds u, v and the inverse depth. ``point_indices``, ``(H, W)``, must
    be filled with -1.
    """
    height, width = point_indices.shape
    splats = np.zeros((height, width))
    for i in range(len(projected)):
        u = projected[i, 0]
        v = projected[i, 1]
        inverse_depth = projected[i, 2]
        pixel_radius = radius * focal * inverse_depth
        min_u = max(int(np.ceil(u - pixel_radius)), 0)
        max_u = min(int(u + pixel_radius), width - 1)
        min_v = max(int(np.ceil(v - pixel_radius)), 0)
        max_v = min(int(v + pixel_radius), height - 1)
        for row in range(min_v, max_v + 1):
            for column in range(min_u, max_u + 1):
                if (row - v) ** 2 + (column - u) ** 2 <= pixel_radius**2:
                    splats[row, column] = max(splats[row, column], inverse_depth)
    for i in range(len(projected)):
        column = round(projected[i, 0])
        row = round(projected[i, 1])
        inverse_depth = projected[i, 2]
        if 0 <= row < height and 0 <= column < width:
            # On a slanted surface, a point's neighbors lie up to two radii in front of it.
            is_occluded = splats[row, column] * (1 / inverse_depth - 2 * radius) > 1
            current = point_indices[row, column]
            if not is_occluded and (current < 0 or inverse_depth > projected[current, 2]):
                point_indices[row, column] = i


def estimate_splat_radius(points: np.ndarray) -> float:
    """Estimate the radius at which discs around the points form a closed surface.

    Args:
        points: ``(N, 3)``. Duplicates count once.

    Returns:
        The median distance to the sixth nearest neighbor.
    """
    distinct = torch.from_numpy(np.unique(points, axis=0))
    queries = subsample_evenly(distinct, _RADIUS_QUERY_COUNT)
    k = min(_RADIUS_NEIGHBOR_COUNT + 1, len(distinct))
    distances, _ = ops.knn(queries[None], distinct[None], k)
    return distances[..., -1].median().item()


def sample_camera_pose(rng: np.random.Generator) -> np.ndarray:
    """Sample a rotation from three uniform Euler angles, as PCN does.

    Args:
        rng: The random number generator.

    Returns:
        ``(3, 3)``.
    """
    x, y, z = rng.uniform(0, 2 * np.pi, 3)
    return (
        build_rotation_matrix("z", z)
        @ build_rotation_matrix("y", y)
        @ build_rotation_matrix("x", x)
    )


@dataclass(frozen=True)
class DepthCamera:
    """A pinhole camera that looks at the origin.

    A pose is a ``(3, 3)`` rotation whose columns are the camera's axes. The camera lies along the
    third one and looks down its own -z.

    Attributes:
        width: Image width in pixels.
        height: Image height in pixels.
        focal: Focal length in pixels.
        distance: Distance from the origin.
        row_step: A mesh scan keeps only rows at this interval, like the beams of a lidar.
    """

    width: int = 160
    height: int = 120
    focal: float = 100.0
    distance: float = 1.0
    row_step: int = 1

    def scan_mesh(self, mesh: Mesh, pose: np.ndarray) -> np.ndarray:
        """Scan a mesh.

        Args:
            mesh: A mesh in front of the camera.
            pose: ``(3, 3)``.

        Returns:
            The nearest surface point of each pixel that sees the mesh, ``(N, 3)`` float32.
        """
        return self.unproject(self.render_inverse_depth(mesh, pose), pose)

    def scan_cloud(self, points: np.ndarray, pose: np.ndarray, splat_radius: float) -> np.ndarray:
        """Scan a cloud, treating each point as a disc that faces the camera.

        Args:
            points: Points in front of the camera, ``(N, 3)``.
            pose: ``(3, 3)``.
            splat_radius: Radius of the discs, as from ``estimate_splat_radius``.

        Returns:
            The visible points, at most one for each pixel, ``(M, 3)``.
        """
        point_indices = np.full((self.height, self.width), -1)
        projected = self._project_points(points, pose)
        _find_visible_points(projected, float(splat_radius), self.focal, point_indices)
        return points[point_indices[point_indices >= 0]]

    def render_inverse_depth(self, mesh: Mesh, pose: np.ndarray) -> np.ndarray:
        """Render the inverse depth of a mesh.

        Args:
            mesh: A mesh in front of the camera.
            pose: ``(3, 3)``.

        Returns:
            ``(height, width)``, with the lowest row first and 0 for the background.
        """
        vertices, faces = get_kernel_arrays(mesh)
        inverse_depth = np.zeros((self.height, self.width))
        _rasterize_triangles(self._project_points(vertices, pose), faces, inverse_depth)
        return inverse_depth

    def unproject(self, inverse_depth: np.ndarray, pose: np.ndarray) -> np.ndarray:
        """Convert an inverse depth image to points.

        Args:
            inverse_depth: ``(height, width)``, as from ``render_inverse_depth``.
            pose: ``(3, 3)``.

        Returns:
            A point for each positive pixel, ``(N, 3)`` float32.
        """
        if self.row_step > 1:
            inverse_depth = inverse_depth * (np.arange(self.height) % self.row_step == 0)[:, None]
        pixels = np.flatnonzero(inverse_depth > 0)
        v, u = np.divmod(pixels, self.width)
        depth = 1 / inverse_depth.ravel()[pixels]
        x = (u - self.width / 2) * depth / self.focal
        y = (v - self.height / 2) * depth / self.focal
        return (np.stack([x, y, self.distance - depth], 1) @ pose.T).astype(np.float32)

    def _project_points(self, points: np.ndarray, pose: np.ndarray) -> np.ndarray:
        """Project ``points``, ``(N, 3)``, to u, v and the inverse depth, ``(N, 3)``."""
        projected = points @ pose
        depth = self.distance - projected[:, 2]
        if not (depth > 0).all():
            raise ValueError(
                f"the shape extends behind the camera at distance={self.distance}, to a depth of "
                f"{depth.min():.3g}; normalize it first"
            )
        projected[:, 0] = projected[:, 0] * self.focal / depth + self.width / 2
        projected[:, 1] = projected[:, 1] * self.focal / depth + self.height / 2
        projected[:, 2] = 1 / depth
        return projected
