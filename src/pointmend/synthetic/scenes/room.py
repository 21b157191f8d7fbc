"""A room with furniture, as reconstructed from many views, in meters."""

import numpy as np

from pointmend.geometry.scanner import DepthCamera
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.scenes.placement import (
    build_z_up_scene,
    generate_standing_shape,
    place_next_to,
)
from pointmend.synthetic.scenes.scene import Scene
from pointmend.synthetic.shapes.primitives import make_box

_DIAGONALS = {"chair": 1.25, "table": 1.5, "sofa": 2.0, "cabinet": 1.4}
_VIEW_AZIMUTHS = np.array([0, 1.3, 2.6])  # radians, relative to a random one
_NOISE_SIGMA = 0.003
_DRIFT_AMPLITUDE = 0.008
_DRIFT_FREQUENCY = 1.5  # radians per meter


def room_scene(seed: int | str, objects: int = 6, spacing: float = 0.02) -> Scene:
    """Generate a scan of furniture between four walls.

    Args:
        seed: The same arguments always give the same scene.
        objects: Number of pieces of furniture.
        spacing: Approximate distance between points, in meters.

    Returns:
        The scene, with z up. Its cloud declares neither that nor a viewpoint.
    """
    rng = RandomSampler(f"room/{seed}")
    array_rng = np.random.default_rng(rng.getrandbits(32))
    meshes: list[Mesh] = []
    for _ in range(objects):
        family = rng.choice(("chair", "chair", "chair", *_DIAGONALS))
        mesh = generate_standing_shape(rng, family, _DIAGONALS[family])
        mesh = mesh.turned("y", rng.uniform(0, 2 * np.pi))
        gap = rng.choice((0.01, rng.uniform(0.1, 0.6)))
        meshes.append(place_next_to(rng, mesh, meshes, gap))
    object_scans = [_scan_furniture(mesh, spacing, rng, array_rng) for mesh in meshes]

    shell = _make_shell(rng, join_meshes(meshes).vertices)
    shell_point_count = int(shell.face_areas().sum() / 2 / spacing**2)  # its sheets are two-sided
    parts = [sample_surface(shell, shell_point_count, array_rng), *object_scans]
    for part in parts:
        drift = _DRIFT_AMPLITUDE * np.sin(_DRIFT_FREQUENCY * part[:, [2, 0, 1]])
        part += array_rng.normal(0, _NOISE_SIGMA, part.shape) + drift
    labels = np.arange(len(parts)).repeat([len(part) for part in parts])
    return build_z_up_scene(np.concatenate(parts), labels, meshes)


def _scan_furniture(
    mesh: Mesh, spacing: float, rng: RandomSampler, array_rng: np.random.Generator
) -> np.ndarray:
    """Merge three views of a mesh, with holes as from dark or specular patches, ``(N, 3)``."""
    center = mesh.vertices.mean(0)
    resolution = int(2.8 / spacing)
    camera = DepthCamera(resolution, resolution, focal=2 / spacing, distance=2.5)
    views = []
    for azimuth in rng.uniform(0, 7) + _VIEW_AZIMUTHS:
        elevation = rng.uniform(0.4, 0.8)
        pose = build_rotation_matrix("y", azimuth) @ build_rotation_matrix("x", -elevation)
        views.append(camera.scan_mesh(mesh.moved(*-center), pose) + center)
    points = np.concatenate(views)
    for hole_center in array_rng.choice(points, rng.randint(0, 5)):
        points = points[np.linalg.norm(points - hole_center, axis=1) > rng.uniform(0.05, 0.15)]
    return points


def _make_shell(rng: RandomSampler, vertices: np.ndarray) -> Mesh:
    """Make a floor, sometimes a ceiling, and four walls around ``vertices``, ``(V, 3)``."""
    height = rng.uniform(1.5, 2.6)
    x_range, z_range = (
        (values.min() - rng.uniform(0.02, 0.6), values.max() + rng.uniform(0.02, 1))
        for values in (vertices[:, 0], vertices[:, 2])
    )
    sheets = [make_box(x_range, (0, 0), z_range)]
    if rng.sample_bernoulli(0.4):
        sheets.append(make_box(x_range, (height, height), z_range))
    sheets += [make_box((x, x), (0, height), z_range) for x in x_range]
    sheets += [make_box(x_range, (0, height), (z, z)) for z in z_range]
    return join_meshes(sheets)
