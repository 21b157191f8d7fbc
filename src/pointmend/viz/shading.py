"""Shaded images of meshes, rendered without a display or a 3D library."""

import numpy as np

from pointmend.geometry.neighbors import find_k_nearest
from pointmend.geometry.scanner import DepthCamera
from pointmend.structures import Mesh

_LIGHT_DIRECTION = np.array([-0.4, 0.6, 0.7]) / np.linalg.norm([-0.4, 0.6, 0.7])
_CAMERA_DISTANCE = 100.0  # far enough for a nearly orthographic projection
_MIN_FRONT_NORMAL_Z = -0.3


def render_mesh(mesh: Mesh, colors: np.ndarray, half_width: float, resolution: int) -> np.ndarray:
    """Render a mesh as seen from +z, with the origin at the center of the image.

    Args:
        mesh: The mesh, in camera coordinates.
        colors: Vertex colors from 0 to 1, ``(V, 3)``.
        half_width: The distance from the image's center to its edge, in the units of the mesh.
        resolution: The width and the height, in pixels.

    Returns:
        RGBA from 0 to 1, ``(resolution, resolution, 4)``, with the bottom row first.
    """
    focal_length = _CAMERA_DISTANCE * resolution / (2 * half_width)
    camera = DepthCamera(resolution, resolution, focal_length, _CAMERA_DISTANCE)
    inverse_depth = camera.render_inverse_depth(mesh, np.eye(3))
    image = np.zeros((resolution, resolution, 4))
    normals = mesh.vertex_normals()
    # The back of a thin part is as near to a pixel as its front, so back vertices are excluded.
    is_front = normals[:, 2] > _MIN_FRONT_NORMAL_Z
    if not inverse_depth.any() or not is_front.any():
        return image

    points = camera.unproject(inverse_depth, np.eye(3))
    distances, indices = find_k_nearest(points, mesh.vertices[is_front], 3)
    weights = 1 / (distances + 1e-3 * half_width)[..., None]
    vertex_attributes = np.hstack([normals, colors])[is_front]
    interpolated = (vertex_attributes[indices] * weights).sum(1) / weights.sum(1)
    pixel_normals, pixel_colors = np.hsplit(interpolated, 2)

    # Ambient light, a directional light and a light at the camera. Nearer points are brighter.
    diffuse = (pixel_normals @ _LIGHT_DIRECTION).clip(0)
    brightness = 0.3 + 0.55 * diffuse + 0.25 * pixel_normals[:, 2].clip(0)
    brightness *= 1 + 0.25 * points[:, 2] / half_width
    rgba = np.column_stack([pixel_colors * brightness[:, None], np.ones(len(points))])
    image[inverse_depth > 0] = rgba.clip(0, 1)
    return image
