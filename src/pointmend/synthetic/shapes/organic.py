"""Smooth, watertight animals, figures and plants, as level sets of blended spheres."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from skimage.measure import marching_cubes

from pointmend.structures import Mesh
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.primitives import Point, sample_bezier

_GRID_CELLS = 48  # along the diagonal of the bounding box
_GRID_MARGIN = 1.6  # sphere radii; blending enlarges the shape
_MIN_RADIUS = 0.9  # cells; a thinner limb would fall apart
_SHARPNESS_RANGE = (2.5, 7)  # a larger value gives narrower fillets
_MIRROR_Z = np.array([1, 1, -1, 1])


def _make_limb(start: Point, control: Point, end: Point, radii: ArrayLike) -> np.ndarray:
    """Place spheres along a Bézier curve: ``(S, 4)``, as x, y, z and an interpolated radius."""
    radii = np.asarray(radii)
    length = np.linalg.norm(np.diff([start, control, end], axis=0), axis=1).sum()
    count = int(1.5 * length / radii.min()) + 2
    knot_positions = np.linspace(0, count - 1, len(radii))
    sphere_radii = np.interp(np.arange(count), knot_positions, radii)
    return np.column_stack([sample_bezier(start, control, end, count), sphere_radii])


def _sample_offset(rng: RandomSampler, sigma: float) -> np.ndarray:
    """Sample an isotropic Gaussian vector, ``(3,)``."""
    return np.array([rng.gauss(0, sigma) for _ in range(3)])


def _make_bent_limb(rng: RandomSampler, start: Point, end: Point, radii: ArrayLike) -> np.ndarray:
    """Make a limb, ``(S, 4)``, with a random bend."""
    length = float(np.linalg.norm(np.subtract(end, start)))
    return _make_limb(start, np.add(start, end) / 2 + _sample_offset(rng, length / 6), end, radii)


def _blend_spheres(rng: RandomSampler, limbs: list[np.ndarray]) -> Mesh:
    """Mesh the smooth union of the spheres of ``limbs``, each ``(S, 4)``."""
    spheres = np.concatenate(limbs)
    centers = spheres[:, :3]
    radii = spheres[:, 3:]
    cell_size = np.linalg.norm((centers + radii).max(0) - (centers - radii).min(0)) / _GRID_CELLS
    radii = radii.clip(_MIN_RADIUS * cell_size)
    lower = (centers - _GRID_MARGIN * radii).min(0) - cell_size
    upper = (centers + _GRID_MARGIN * radii).max(0) + 2 * cell_size
    sharpness = rng.uniform(*_SHARPNESS_RANGE)
    # Gaussians are separable, so their sum on the grid is one matrix multiplication.
    coordinates = [np.arange(*bounds, cell_size) for bounds in zip(lower, upper, strict=True)]
    x, y, z = (
        np.exp(-(sharpness * ((values - centers[:, axis, None]) / radii) ** 2).clip(max=200))
        for axis, values in enumerate(coordinates)
    )
    density = (x[:, :, None] * y[:, None]).transpose(1, 2, 0) @ z
    # The radius in units of the nearest sphere's is nearly linear, and so interpolates well.
    relative_radii = np.sqrt((-np.log(density) / sharpness).clip(0))
    vertices, faces, *_ = marching_cubes(relative_radii, 1)
    return Mesh(vertices * cell_size + lower, faces)


def _make_head(rng: RandomSampler, center: np.ndarray, radius: float) -> list[np.ndarray]:
    """Make a head that faces +x, with a snout, and often ears or horns."""
    snout = center + radius * np.array([rng.uniform(0.2, 1.8), rng.uniform(-0.7, 0.1), 0])
    parts = [_make_limb(center, center, snout, (radius, radius * rng.uniform(0.3, 0.7)))]
    if rng.sample_bernoulli(0.7):
        root = center + radius * np.array([-0.2, 0.5, 0.5])
        direction = np.array([rng.uniform(-0.9, 0.2), rng.uniform(0, 1), rng.uniform(0.1, 0.7)])
        tip = root + radius * rng.uniform(0.6, 3) * direction
        ear = _make_bent_limb(rng, root, tip, radius * np.array([0.3, rng.uniform(0.2, 0.45), 0.2]))
        parts += [ear, ear * _MIRROR_Z]
    return parts


def _make_limb_pair(
    rng: RandomSampler, start: Point, end: Point, radii: ArrayLike, is_symmetric: bool
) -> list[np.ndarray]:
    """Make a limb and its mirror image, which has another bend and end unless ``is_symmetric``."""
    limb = _make_bent_limb(rng, start, end, radii)
    if is_symmetric:
        return [limb, limb * _MIRROR_Z]
    other_end = np.add(end, (rng.uniform(-0.2, 0.2), 0, 0))
    return [limb, _make_bent_limb(rng, start, other_end, radii) * _MIRROR_Z]


def generate_animal(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a standing, sitting or lying animal, which may have wings.

    Args:
        rng: The random number generator.

    Yields:
        One watertight mesh.
    """
    radius = rng.uniform(0.13, 0.3)
    leg_length = rng.choice((0, 0.05, rng.uniform(0.1, 0.55), rng.uniform(0.1, 0.55)))
    hip = np.array([0, radius + leg_length, 0])
    pitch = rng.choice((0, 0, rng.uniform(0, 1.1)))
    chest = hip + rng.uniform(0.2, 0.7) * np.array([np.cos(pitch), np.sin(pitch), 0])
    torso_radii = [radius * rng.uniform(0.7, 1) for _ in range(3)]
    limbs = [_make_limb(hip, (hip + chest) / 2, chest, torso_radii)]

    head_radius = rng.uniform(0.08, 0.18)
    neck = np.array([rng.uniform(0.1, 0.35), rng.uniform(0.05, 0.45), 0])
    head_parts = _make_head(rng, neck, head_radius)
    head_parts.append(_make_limb((0, 0, 0), neck / 2, neck, (0.6 * radius, 0.7 * head_radius)))
    is_symmetric = rng.sample_bernoulli(0.5)
    yaw = 0 if is_symmetric else rng.uniform(-0.9, 0.9)
    for part in head_parts:
        part[:, :3] = part[:, :3] @ build_rotation_matrix("y", yaw) + chest
    limbs += head_parts

    side = np.array([0, 0, 0.6 * radius])
    leg_radii = radius * np.array([rng.uniform(0.35, 0.6), 0.25, rng.uniform(0.22, 0.35)])
    is_bird = rng.sample_bernoulli(0.2)
    for joint in (hip,) if is_bird else (hip, chest):
        foot = (joint[0] + rng.uniform(-0.05, 0.2), 0, side[2] * rng.uniform(1, 1.5))
        limbs += _make_limb_pair(rng, joint + side, foot, leg_radii, is_symmetric)
    if is_bird:
        tip = chest + np.array(
            [rng.uniform(-0.5, 0), rng.uniform(-0.1, 0.4), rng.uniform(0.2, 0.7)]
        )
        for root in np.linspace(hip, chest, 4)[1:]:
            wing = _make_limb(root + side, (root + tip) / 2, tip, (0.3 * radius, 0.2 * radius))
            limbs += [wing, wing * _MIRROR_Z]
    tail_tip = hip + np.array([-radius - rng.uniform(0, 0.4), rng.uniform(-radius, 0.4), 0])
    limbs.append(_make_bent_limb(rng, hip, tail_tip, (0.4 * radius, rng.uniform(0.03, 0.08))))
    yield _blend_spheres(rng, limbs)


def generate_figure(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a person, a doll or a bust.

    Args:
        rng: The random number generator.

    Yields:
        One watertight mesh.
    """
    radius = rng.uniform(0.09, 0.2)
    hip = np.array([0, rng.uniform(0.25, 0.8), 0])
    chest = hip + np.array([rng.uniform(-0.05, 0.15), rng.uniform(0.2, 0.45), 0])
    side = np.array([0, 0, radius * rng.uniform(0.3, 0.7)])
    torso_radii = [radius * rng.uniform(0.75, 1) for _ in range(3)]
    torso = _make_limb(hip + side, (hip + chest) / 2 + side / 2, chest + side, torso_radii)
    head_radius = rng.uniform(0.09, 0.22)
    head = chest + np.array([0.02, radius + 0.9 * head_radius, 0])
    neck = _make_limb(chest, chest, head, (0.5 * head_radius,))
    nose_tip = head + np.array([0.9 * head_radius, 0, 0])
    nose = _make_limb(head, head, nose_tip, (head_radius, head_radius / 4))
    limbs = [torso, torso * _MIRROR_Z, neck, nose]
    if rng.sample_bernoulli(0.8):
        is_symmetric = rng.sample_bernoulli(0.4)
        leg_radii = radius * np.array([0.75, 0.5, rng.uniform(0.35, 0.6)])
        foot = (rng.uniform(-0.1, 0.15), 0, radius * rng.uniform(0.6, 1.8))
        limbs += _make_limb_pair(rng, hip + side, foot, leg_radii, is_symmetric)
        shoulder = chest + side + (0, 0.3 * radius, 0.7 * radius)
        hand_offset = (rng.uniform(-0.1, 0.35), rng.uniform(-0.55, 0.2), rng.uniform(0.05, 0.4))
        limbs += _make_limb_pair(
            rng, shoulder, shoulder + hand_offset, 0.7 * leg_radii, is_symmetric
        )
    yield _blend_spheres(rng, limbs)


def generate_branching_body(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a cactus, a coral, a bone or a tuber, from limbs that grow out of each other.

    Args:
        rng: The random number generator.

    Yields:
        One watertight mesh.
    """
    radius = rng.uniform(0.07, 0.35)
    direction = rng.choice((np.array([0, 1, 0]), np.array([1, 0, 0])))
    trunk_radii = [radius * rng.uniform(0.6, 1.2) for _ in range(4)]
    limbs = [_make_bent_limb(rng, (0, 0, 0), direction * rng.uniform(0.3, 1), trunk_radii)]
    for _ in range(rng.randint(0, 7)):
        *start, parent_radius = rng.choice(rng.choice(limbs))
        end = start + _sample_offset(rng, 0.22) + direction * rng.uniform(0, 0.3)
        radii = [max(0.04, parent_radius * rng.uniform(0.4, 1)) for _ in range(2)]
        limbs.append(_make_bent_limb(rng, start, end, radii))
    yield _blend_spheres(rng, limbs)
