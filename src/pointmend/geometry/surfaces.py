"""Turning a surface into training data: a complete cloud and virtual scans.

A surface is a ``Mesh`` with y up. A complete cloud is a surface without faces.
"""

from pathlib import Path

import numpy as np

from pointmend import io
from pointmend.geometry.frames import compute_box_frame, compute_canonical_frame
from pointmend.geometry.scanner import DepthCamera, estimate_splat_radius, sample_camera_pose
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.structures import Mesh, Similarity
from pointmend.structures.similarity import UPRIGHT_ROTATIONS

# A slender shape seen end-on covers few pixels. PCN has no such scans, so another pose is drawn.
_MIN_SCAN_POINTS = 256
_MAX_POSE_ATTEMPTS = 8


class EmptyScanError(ValueError):
    """No camera pose produced a point, because the shape is too thin."""


def make_surface(vertices: np.ndarray, faces: np.ndarray | None = None, up: str = "y") -> Mesh:
    """Validate a mesh or a cloud, and rotate it upright.

    Args:
        vertices: ``(V, 3)``.
        faces: ``(F, 3)``, or None for a cloud.
        up: The up axis of ``vertices``.

    Returns:
        The surface, without the vertices that no face of a mesh uses.

    Raises:
        ValueError: If a face index is out of range, or the vertices are degenerate.
    """
    if faces is None or not len(faces):
        faces = np.empty((0, 3), int)
    else:
        if faces.min() < 0 or faces.max() >= len(vertices):
            raise ValueError(
                f"faces must index the {len(vertices):,} vertices, "
                f"got indices from {faces.min()} to {faces.max()}"
            )
        used_indices, new_indices = np.unique(faces, return_inverse=True)
        vertices = vertices[used_indices]
        faces = new_indices.reshape(-1, 3)
    if not len(vertices) or not np.isfinite(vertices).all() or not np.ptp(vertices, axis=0).any():
        raise ValueError("needs finite points at two or more distinct positions")
    return Mesh(vertices @ UPRIGHT_ROTATIONS[up].T, faces)


def load_surface(path: Path, up: str = "y") -> Mesh:
    """Read a mesh or a cloud as a surface.

    Args:
        path: A mesh file or a point file.
        up: The up axis in the file.

    Returns:
        The result of ``make_surface``.
    """
    with io.wrap_read_errors(path):
        if path.suffix.lower() in io.MESH_FORMATS:
            vertices, faces = io.read_mesh(path, with_attributes=False)
            if len(faces):
                return make_surface(vertices, faces, up)
        return make_surface(io.read_points(path), None, up)


def compute_surface_frame(surface: Mesh) -> Similarity[np.ndarray]:
    """Compute the canonical frame of a surface.

    Args:
        surface: A mesh, or a cloud without faces.

    Returns:
        ``compute_box_frame`` for a mesh, and ``compute_canonical_frame`` for a cloud.
    """
    if len(surface.faces):
        return compute_box_frame(surface.vertices)
    return compute_canonical_frame(surface.vertices)


def random_scan(surface: Mesh, rng: np.random.Generator, spacing: float = 0) -> np.ndarray:
    """Scan a surface with PCN's depth camera from a random pose.

    Args:
        surface: A normalized mesh, or a normalized cloud without faces.
        rng: The random number generator.
        spacing: For a cloud, the radius of the disc that each point covers.

    Returns:
        The visible points, ``(N, 3)``.

    Raises:
        EmptyScanError: If the camera sees nothing from any of the poses that it tries.
    """
    camera = DepthCamera()
    min_count = min(_MIN_SCAN_POINTS, len(surface.vertices) // 8) if spacing else _MIN_SCAN_POINTS
    scans = []
    for _ in range(_MAX_POSE_ATTEMPTS):
        pose = sample_camera_pose(rng)
        if len(surface.faces):
            scans.append(camera.scan_mesh(surface, pose))
        else:
            scans.append(camera.scan_cloud(surface.vertices, pose, spacing))
        if len(scans[-1]) >= min_count:
            break
    largest = max(scans, key=len)
    if not len(largest):
        raise EmptyScanError("the shape is too thin for the camera to see")
    return largest


def sample_and_scan(
    surface: Mesh, point_count: int, view_count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Sample a complete cloud from a surface, and scan the surface.

    Args:
        surface: A normalized mesh, or a normalized cloud without faces.
        point_count: Size of the complete cloud. A smaller cloud keeps its size.
        view_count: Number of scans.
        rng: The random number generator.

    Returns:
        The complete cloud and then the scans, each ``(N, 3)`` float32.
    """
    spacing = 0.0
    if len(surface.faces):
        complete = sample_surface(surface, point_count, rng)
    else:
        complete = surface.vertices.astype(np.float32)
        if len(complete) > point_count:
            complete = complete[rng.choice(len(complete), point_count, replace=False)]
        surface = surface._replace(vertices=complete)
        if view_count:
            spacing = estimate_splat_radius(complete)
    return [complete, *(random_scan(surface, rng, spacing) for _ in range(view_count))]
