"""A scan of a street by a rotating lidar at the origin, in meters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pointmend.geometry.normals import normalize_vectors
from pointmend.geometry.scanner import DepthCamera
from pointmend.structures import Mesh
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.scenes.placement import build_z_up_scene, generate_standing_shape
from pointmend.synthetic.scenes.scene import Scene
from pointmend.synthetic.shapes.primitives import (
    make_box,
)

_LIDAR_HEIGHT = 1.73
_BEAM_ELEVATIONS = np.radians(np.linspace(-24.8, 2, 64))
_RANGE_SIGMA = 0.015
_FOLIAGE_MEAN_PENETRATION = 0.25
_ROAD_HALF_WIDTH = 7.5
_CURB_HEIGHT = 0.1
_CAR_POSITIONS = [(x, z) for x in range(-21, 22, 6) for z in (-5.8, -3.2, 3.2, 5.8)]
_FACADE_SECTION_LENGTH = 4
_RENDER_RESOLUTION = 256
_BISECTION_STEPS = 8


class _Road(NamedTuple):
    """A cambered road along x with curbs. Both parameters are in [-1, 1]."""

    slope: float
    undulation: float

    def compute_elevations(self, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Return the y coordinate of the surface, in the shape of ``x`` and ``z``."""
        centerline = (
            -_LIDAR_HEIGHT + 0.03 * self.slope * x + 0.6 * self.undulation * (1 - np.cos(x / 15))
        )
        return centerline - 0.015 * abs(z) + _CURB_HEIGHT * (np.abs(z) > _ROAD_HALF_WIDTH)

    def intersect_rays(self, rays: np.ndarray) -> np.ndarray:
        """Return the range of each unit ray, ``(N, 3)``, or infinity beyond 70 m: ``(N,)``."""
        ranges = np.full(len(rays), np.inf)
        for distance in np.geomspace(70, 3, 40):
            x, y, z = distance * rays.T
            ranges[y < self.compute_elevations(x, z)] = distance
        is_hit = np.isfinite(ranges)
        step = 0.04  # half of the relative spacing of those distances
        for _ in range(_BISECTION_STEPS):
            x, y, z = (rays[is_hit] * ranges[is_hit, None]).T
            ranges[is_hit] *= np.where(y < self.compute_elevations(x, z), 1 - step, 1 + step)
            step /= 2
        return ranges


def street_scene(seed: int | str, objects: int = 8, points: int = 120_000) -> Scene:
    """Generate a 64-beam lidar scan of an undulating road with cars, facades and a hedge.

    Args:
        seed: The same arguments always give the same scene.
        objects: Number of cars, at most 32.
        points: Number of rays. A few of them hit nothing.

    Returns:
        The scene, with z up and the viewpoint at the origin.
    """
    rng = RandomSampler(f"street/{seed}")
    array_rng = np.random.default_rng(rng.getrandbits(32))
    road = _Road(slope=rng.uniform(-1, 1), undulation=rng.uniform(-1, 1))
    cars = []
    for x, z in rng.sample(_CAR_POSITIONS, objects):
        car = generate_standing_shape(rng, "car", diagonal=rng.uniform(4.3, 5))
        car = car.turned("y", rng.uniform(-0.1, 0.1) + (z > 0) * np.pi)
        cars.append(car.moved(x, float(road.compute_elevations(np.array(x), np.array(z))), z))
    hedge_x = rng.uniform(-10, 5)
    hedge = make_box((hedge_x, hedge_x + 5), (-3, rng.uniform(-0.6, 0)), (7.7, 8.5))
    background = [(0, mesh) for mesh in (hedge, *_generate_facades(rng))]

    rays = _build_lidar_rays(points)
    ranges = road.intersect_rays(rays)
    labels = np.zeros(len(rays), int)
    for label, mesh in [*background, *enumerate(cars, 1)]:
        indices, mesh_ranges = _intersect_mesh(mesh, rays)
        penetration = array_rng.exponential(_FOLIAGE_MEAN_PENETRATION, len(indices))
        if mesh is hedge:
            mesh_ranges += penetration
        is_nearer = mesh_ranges < ranges[indices]
        ranges[indices[is_nearer]] = mesh_ranges[is_nearer]
        labels[indices[is_nearer]] = label

    is_hit = np.isfinite(ranges)
    noisy_ranges = ranges[is_hit] + array_rng.normal(0, _RANGE_SIGMA, is_hit.sum())
    scene = build_z_up_scene(rays[is_hit] * noisy_ranges[:, None], labels[is_hit], cars)
    scene.cloud.up = "z"
    scene.cloud.viewpoint = np.zeros(3)
    return scene


def _build_lidar_rays(count: int) -> np.ndarray:
    """Return the unit directions of one revolution, about ``(count, 3)``."""
    azimuths = np.linspace(0, 2 * np.pi, count // len(_BEAM_ELEVATIONS), endpoint=False)
    elevations, azimuths = (grid.ravel() for grid in np.meshgrid(_BEAM_ELEVATIONS, azimuths))
    x = np.cos(elevations) * np.cos(azimuths)
    z = np.cos(elevations) * np.sin(azimuths)
    return np.stack([x, np.sin(elevations), z], 1)


def _generate_facades(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a wall on each side of the road, in sections that ``_intersect_mesh`` can render."""
    for side in (-1, 1):
        z = side * rng.uniform(9, 14)
        top = rng.uniform(2, 7)
        start = -int(rng.uniform(10, 40))
        end = int(rng.uniform(10, 40))
        for x in range(start, end, _FACADE_SECTION_LENGTH):
            yield make_box((x, x + _FACADE_SECTION_LENGTH), (-4, top), (z, z + 0.3))


def _intersect_mesh(mesh: Mesh, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and ranges of the unit ``rays``, ``(N, 3)``, that hit a small or far mesh.

    The mesh is rendered by a camera at the origin whose view just contains its bounding sphere.
    """
    center = (mesh.vertices.min(0) + mesh.vertices.max(0)) / 2
    distance = np.linalg.norm(center)
    sine = np.linalg.norm(mesh.vertices - center, axis=1).max() / distance  # of the half angle
    cosine = (1 - sine**2) ** 0.5
    backward = -center / distance
    right = normalize_vectors(np.cross((0, 1, 0), backward)[None])[0]
    pose = np.stack([right, np.cross(backward, right), backward], 1)
    principal_point = _RENDER_RESOLUTION // 2
    focal = (principal_point - 2) * cosine / sine
    camera = DepthCamera(_RENDER_RESOLUTION, _RENDER_RESOLUTION, focal, float(distance))

    candidates = np.flatnonzero(rays @ -backward > cosine)
    x, y, z = (rays[candidates] @ pose).T
    columns = np.rint(principal_point - focal * x / z).astype(int)
    rows = np.rint(principal_point - focal * y / z).astype(int)
    inverse_depths = camera.render_inverse_depth(mesh.moved(*-center), pose)[rows, columns]
    is_hit = inverse_depths > 0
    return candidates[is_hit], -1 / (inverse_depths * z)[is_hit]
