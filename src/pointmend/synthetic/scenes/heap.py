"""A depth frame of a heap of items in a bin, from above, in meters."""

import numpy as np

from pointmend.geometry.scanner import DepthCamera
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.scenes.scene import Scene
from pointmend.synthetic.scenes.table import make_item, render_frame
from pointmend.synthetic.shapes.primitives import make_box

_ITEM_TYPES = ["box"] * 4 + ["can"] * 2 + ["bottle", "fruit", "tool"]
_ITEM_SCALE = 0.7
_MAX_TILT = 0.45  # radians
_DROP_COUNT = 6  # poses for each item, of which the lowest is kept
_CELL_SIZE = 0.008  # of the heap's height field
_GRID_SIZE = 128
_SURFACE_POINT_COUNT = 3000
_WALL_THICKNESS = 0.012


def heap_scene(seed: int | str, objects: int = 12, width: int = 640) -> Scene:
    """Generate a depth frame of items that were dropped into a bin.

    Args:
        seed: The same arguments always give the same scene.
        objects: Number of items. Some may be hidden by others.
        width: Image width in pixels. The height is three quarters of that.

    Returns:
        The scene in the camera's frame, with its depth image and a color for each point.
    """
    rng = RandomSampler(f"heap/{seed}")
    array_rng = np.random.default_rng(rng.getrandbits(32))
    half_size = np.array([rng.uniform(0.18, 0.25), rng.uniform(0.13, 0.17)])
    heights = np.zeros((_GRID_SIZE, _GRID_SIZE))
    meshes = [_drop_item(rng, array_rng, heights, half_size) for _ in range(objects)]
    renderer = DepthCamera(width, width * 3 // 4, rng.uniform(0.9, 1.3) * width, 0.85)
    pitch = build_rotation_matrix("x", -np.pi / 2 + rng.uniform(-0.2, 0.2))
    pose = build_rotation_matrix("y", rng.uniform(-0.2, 0.2)) @ pitch
    return render_frame(_make_bin(rng, half_size), meshes, renderer, pose, rng, array_rng)


def _make_bin(rng: RandomSampler, half_size: np.ndarray) -> Mesh:
    """Make a bin whose floor has ``half_size``, ``(2,)``, with vertical or flared walls."""
    x, z = half_size
    height = rng.uniform(0.1, 0.2)
    outer_x, outer_z = half_size + _WALL_THICKNESS
    long_walls = make_box((-outer_x, outer_x), (0, height), (z, outer_z)).mirrored("z")
    short_walls = make_box((x, outer_x), (0, height), (-z, z)).mirrored("x")
    walls = join_meshes([long_walls, short_walls])
    flare = rng.choice((0, 0.15, 0.5)) * walls.vertices[:, 1:2] / height
    walls = Mesh(walls.vertices * (1 + flare * (1, 0, 1)), walls.faces)
    return join_meshes([walls, make_box((-1, 1), (-0.01, 0), (-1, 1))])


def _drop_item(
    rng: RandomSampler, array_rng: np.random.Generator, heights: np.ndarray, half_size: np.ndarray
) -> Mesh:
    """Lower a random item onto the height field ``heights``, and raise that field in place."""
    item = make_item(rng, rng.choice(_ITEM_TYPES)).scaled(_ITEM_SCALE)
    points = sample_surface(item, _SURFACE_POINT_COUNT, array_rng)
    drops = []
    for _ in range(_DROP_COUNT):
        roll = rng.choice((0, np.pi / 2)) + rng.choice((0, rng.uniform(-_MAX_TILT, _MAX_TILT)))
        yaw = rng.uniform(0, 2 * np.pi)
        rotation = build_rotation_matrix("x", roll) @ build_rotation_matrix("y", yaw)
        rotated = points @ rotation
        footprint = rotated[:, ::2]
        offset = array_rng.uniform(-half_size - footprint.min(0), half_size - footprint.max(0))
        cells = tuple(((footprint + offset) / _CELL_SIZE + _GRID_SIZE / 2).astype(int).T)
        lift = (heights[cells] - rotated[:, 1]).max()
        mesh = Mesh(item.vertices @ rotation + (offset[0], lift, offset[1]), item.faces)
        drops.append((rotated[:, 1] + lift, cells, mesh))
    point_heights, cells, mesh = min(drops, key=lambda drop: drop[0].mean())
    np.maximum.at(heights, cells, point_heights)
    return mesh
