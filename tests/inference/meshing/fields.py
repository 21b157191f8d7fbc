"""Analytic fields for the meshing tests. Each is positive inside its shape."""

import numpy as np

from pointmend.inference.meshing.isosurface import Volume


def make_ball_field(*balls):
    """Return the field of a union of balls, each given as (x, y, z, radius)."""
    centers = np.array(balls)[:, :3]
    radii = np.array(balls)[:, 3]
    return lambda points: 100 * (radii - np.linalg.norm(points[:, None] - centers, axis=2)).max(1)


def sample_dense_volume(field):
    """Sample a field at every cell of a grid from -0.6 to 0.6."""
    positions = np.indices((61, 61, 61)).reshape(3, -1).T * 0.02 - 0.6
    return Volume(field(positions).reshape(61, 61, 61), np.full(3, -0.6), 0.02)
