"""Placing objects in a scene. Scenes are built with y up."""

import numpy as np

from pointmend.structures import Mesh, PointCloud
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.scenes.scene import Scene
from pointmend.synthetic.shapes.families import generate_shape

_Y_UP_TO_Z_UP = build_rotation_matrix("x", np.pi / 2)
_SEPARATING_AXIS_COUNT = 90
_MIN_AXIS_COSINE = 0.05  # with the direction of motion


def place_on_ground(mesh: Mesh) -> Mesh:
    """Move a mesh vertically onto the ground.

    Args:
        mesh: A mesh with y up.

    Returns:
        The mesh with its lowest vertex at y = 0.
    """
    return mesh.moved(y=-mesh.vertices[:, 1].min())


def generate_standing_shape(rng: RandomSampler, family: str, diagonal: float) -> Mesh:
    """Generate a shape that stands at the origin.

    Args:
        rng: The random number generator.
        family: A key of ``FAMILIES``.
        diagonal: Diagonal of its bounding box.

    Returns:
        The shape.
    """
    return place_on_ground(generate_shape(family, f"scene/{rng.random()}").scaled(diagonal))


def place_next_to(rng: RandomSampler, mesh: Mesh, others: list[Mesh], gap: float) -> Mesh:
    """Slide a mesh toward the origin from a random direction, until it nears another one.

    Args:
        rng: The random number generator.
        mesh: The mesh to place, at the origin.
        others: The meshes that are already placed.
        gap: The remaining distance between the convex footprints.

    Returns:
        The moved mesh.
    """
    if not others:
        return mesh
    azimuth = rng.uniform(0, 2 * np.pi)
    direction = np.array([np.cos(azimuth), 0, np.sin(azimuth)])
    angles = np.linspace(0, 2 * np.pi, _SEPARATING_AXIS_COUNT, endpoint=False)
    axes = np.c_[np.cos(angles), np.zeros_like(angles), np.sin(angles)]
    axes = axes[axes @ direction > _MIN_AXIS_COSINE].T
    near_side = (mesh.vertices @ axes).min(0)
    # Two convex footprints are disjoint as soon as one axis separates them.
    distances = [
        (((other.vertices @ axes).max(0) + gap - near_side) / (direction @ axes)).min()
        for other in others
    ]
    return mesh.moved(*(max(distances) * direction))


def build_z_up_scene(points: np.ndarray, labels: np.ndarray, meshes: list[Mesh]) -> Scene:
    """Rotate a scene from y up to z up.

    Args:
        points: ``(N, 3)``.
        labels: ``(N,)``.
        meshes: The true shapes.

    Returns:
        The scene, with float32 points.
    """
    cloud = PointCloud((points @ _Y_UP_TO_Z_UP.T).astype(np.float32))
    meshes = [Mesh(mesh.vertices @ _Y_UP_TO_Z_UP.T, mesh.faces) for mesh in meshes]
    return Scene(cloud, labels, meshes, _Y_UP_TO_Z_UP[:, 1])
