"""Scenes and a stub network for the scene tests."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

import pointmend
from pointmend import io, networks
from pointmend.geometry.scanner import DepthCamera
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.structures.mesh import join_meshes
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.synthetic.scenes import best_matches, street_scene, table_scene
from pointmend.synthetic.sensors.depth_frames import invert_depth
from pointmend.synthetic.shapes.primitives import make_box

UNIT_SPHERE = torch.nn.functional.normalize(
    torch.randn(3000, 3, generator=torch.Generator().manual_seed(0))
)


@dataclass
class SphereSolid:
    """A batch of equal spheres that implements the ``Solid`` protocol."""

    batch_size: int
    radius: float

    @property
    def points(self):
        return (self.radius * UNIT_SPHERE).expand(self.batch_size, -1, -1)

    def only(self, index):
        return SphereSolid(1, self.radius)

    def field(self, queries):
        logits = 100 * (self.radius - queries.norm(dim=2))
        return logits, torch.full(queries.shape[:2], 0.05)


@pointmend.register_network("test_scene_sphere")
class SphereNetwork(networks.CompletionNetwork):
    """Predicts a sphere around the scan, whose box has a diagonal of 1, and records its calls.

    The prediction is deliberately wrong, so that the scene has to restrict it.
    """

    input_points = 64

    def __init__(self, radius=0.6, has_field=True):
        super().__init__()
        self.radius = radius
        self.has_field = has_field
        self.calls = []

    def forward(self, partial):
        return networks.Completion(SphereSolid(len(partial), self.radius).points)

    def solid(self, partial, placed, viewpoint=None, support=None):
        self.calls.append((len(partial), placed, viewpoint, support))
        return SphereSolid(len(partial), self.radius) if self.has_field else None


@cache
def get_table_scene():
    """Return a depth frame of 320 x 240 pixels with four touching objects."""
    return table_scene(5, objects=4, width=320, touching=1, stacked=0)


@cache
def get_street_scene():
    """Return a lidar scan of 60,000 rays with five cars."""
    return street_scene(0, objects=5, points=60_000)


def render_depth_frame(meshes, pitch, roll=0, distance=1.2, transparent=None):
    """Return a frame of meshes with y up, and its up. The mesh ``transparent`` gives no depth."""
    camera = DepthCamera(200, 150, 180, distance)
    pose = build_rotation_matrix("x", -pitch) @ build_rotation_matrix("z", roll)
    inverse_depth = camera.render_inverse_depth(join_meshes(meshes), pose)
    if transparent is not None:
        inverse_depth[camera.render_inverse_depth(transparent, pose) > inverse_depth] = 0
    cloud = io.read_depth(invert_depth(inverse_depth[::-1]), (180, 180, 100, 74))
    return cloud, pose[1] * (1, -1, -1)


def compute_ious(true_labels, segmentation):
    """Return the best point IoU of each true object that has at least 50 points."""
    matches = best_matches(true_labels, segmentation.labels, fewest=50)
    return np.array([iou for _, iou in matches.values()])


def sample_floor_scene(*meshes, floor_point_count=12000):
    """Sample a noisy floor of 2 x 2 with y up, then a sixth as many points on each mesh."""
    rng = np.random.default_rng(0)
    parts = [sample_surface(make_box((-1, 1), (0, 0), (-1, 1)), floor_point_count, rng)]
    parts += [sample_surface(mesh, floor_point_count // 6, rng) for mesh in meshes]
    points = np.concatenate(parts)
    return points + rng.normal(0, 0.001, points.shape)


def sample_noisy_square(rng, count=2000, sigma=0.002):
    """Sample [-1, 1]² in the xy plane, with Gaussian noise along z."""
    return np.float32(np.c_[rng.uniform(-1, 1, (count, 2)), rng.normal(0, sigma, count)])
