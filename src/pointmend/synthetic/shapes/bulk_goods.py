"""Heaps and parcels: solids with a flat base at y = 0, whose volume users measure."""

from collections.abc import Iterator

import numpy as np

from pointmend.structures import Mesh
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.primitives import (
    make_box,
    make_loft,
    make_prism,
    sample_superellipse,
    stack_coordinates,
)

_HEAP_RING_COUNT = 12
_HEAP_SIDE_COUNT = 32
_REPOSE_ANGLE_RANGE = (0.3, 0.8)  # radians; from wet sand to crushed stone


def _sample_waves(rng: RandomSampler, x: np.ndarray, z: np.ndarray, sigma: float) -> np.ndarray:
    """Sum four plane waves of wavenumber about ``sigma``. The values are in [-1, 1]."""
    phases = [
        rng.gauss(0, sigma) * x + rng.gauss(0, sigma) * z + rng.uniform(0, 7) for _ in range(4)
    ]
    return np.sin(phases).mean(0)


def generate_heap(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a conical, elongated, domed or flat-topped stockpile.

    Args:
        rng: The random number generator.

    Yields:
        One watertight mesh.
    """
    u, v = sample_superellipse(_HEAP_SIDE_COUNT, rng.choice((2, 2, rng.uniform(2, 4))))
    foot_radii = 1 + rng.uniform(0, 0.4) * _sample_waves(rng, u, v, 1.8)
    ridge_length = rng.choice((0, 0, rng.uniform(0, 2)))
    # From the foot to the top. The last ring stays open a little, and the loft's cap closes it.
    radii = np.linspace(1, 0.04, _HEAP_RING_COUNT)[:, None]
    x = u * (radii * foot_radii + ridge_length * radii**0.25) + rng.gauss(0, 0.12) * (1 - radii)
    z = v * radii * foot_radii + rng.gauss(0, 0.12) * (1 - radii)

    apex_radius = rng.choice((0.02, rng.uniform(0.02, 0.3), rng.uniform(0.3, 1.5)))
    distances = np.hypot(radii, apex_radius)  # a hyperbola rounds the apex
    profile = (distances[0] - distances) / (distances[0] - apex_radius)
    profile = np.minimum(profile ** rng.uniform(0.9, 1.3), rng.choice((1, 1, rng.uniform(0.4, 1))))
    peaks = rng.uniform(0, 0.5) * _sample_waves(rng, x, z, 2)
    roughness = rng.uniform(0, 0.1) * _sample_waves(rng, x, z, 7)
    y = np.tan(rng.uniform(*_REPOSE_ANGLE_RANGE)) * profile * (1 + peaks + roughness)
    yield make_loft(stack_coordinates(x, y, z)).turned("y", rng.choice((0, rng.uniform(0, np.pi))))


def generate_parcel(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a carton, a drum or a crate with rounded edges, and sometimes stack others on it.

    Args:
        rng: The random number generator.

    Yields:
        One to three solids, from the bottom up.
    """
    x = 0.5
    z = x * 4 ** -rng.random()
    bottom = 0.0
    for _ in range(rng.choice((1, 1, 1, 1, 2, 3))):
        top = bottom + 2 * z * 2 ** rng.uniform(-2, 1.5)
        style = rng.choice(("box", "box", "box", "box", "rounded", "drum"))
        if style == "box":
            yield make_box((-x, x), (bottom, top), (-z, z))
        elif style == "rounded":
            yield make_prism((-x, x), (bottom, top), (-z, z), rng.uniform(4, 16))
        else:
            x = min(x, z)
            z = x
            yield make_prism((-x, x), (bottom, top), (-z, z), 2)
        x *= rng.uniform(0.5, 1)
        z *= rng.uniform(0.5, 1)
        bottom = top
