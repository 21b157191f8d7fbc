"""Household and free-form objects, many of them asymmetric, about one unit in size."""

from collections.abc import Iterator

import numpy as np

from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.primitives import (
    make_box,
    make_loft,
    make_prism,
    make_revolution,
    make_rounded_box,
    make_strip,
    make_tube,
    make_wheel,
    sample_bezier,
    sample_profile,
    sample_superellipse,
    stack_coordinates,
)


def _make_random_revolution(rng: RandomSampler, radius: float, height: float) -> Mesh:
    """Make a solid, a shell or a double wall about the y axis, starting at y = 0."""
    radii = radius * (sample_profile(rng, 8, 0.15, 1) if rng.sample_bernoulli(0.7) else np.ones(8))
    heights = np.linspace(0, height, 8)
    side_count = rng.choice((16, 16, 16, 6, 4))
    style = rng.choice(("solid", "solid", "shell", "walled"))
    if style == "walled":
        radii = np.r_[radii, radii[::-1] * rng.uniform(0.85, 0.97)]
        heights = np.r_[heights, heights[::-1]]
    return make_revolution(radii, heights, side_count, capped=style != "shell")


def make_random_primitive(rng: RandomSampler, size: float) -> Mesh:
    """Make a block, a plate, a rod or a rounded body.

    Args:
        rng: The random number generator.
        size: Approximate upper bound of its side lengths.

    Returns:
        The primitive, centered at the origin.
    """
    x, y, z = (
        size * rng.choice((rng.uniform(0.3, 1), rng.uniform(0.3, 1), rng.uniform(0.02, 0.3))) / 2
        for _ in range(3)
    )
    bounds = ((-x, x), (-y, y), (-z, z))
    style = rng.choice(("box", "box", "box", "prism", "rounded", "revolution", "tube"))
    if style == "box":
        return make_box(*bounds)
    if style == "tube":
        control = [rng.uniform(-1, 1) * size / 2 for _ in range(3)]
        return make_tube(
            sample_bezier((-x, -y, -z), control, (x, y, z)), size * rng.uniform(0.01, 0.08)
        )
    if style == "revolution":
        mesh = _make_random_revolution(rng, x, 2 * y).moved(y=-y)
    elif style == "prism":
        mesh = make_prism(*bounds, rng.uniform(2, 5))
    else:
        mesh = make_rounded_box(*bounds, rng.uniform(2, 5))
    return mesh.turned(rng.choice(("x", "y", "y", "z")), np.pi / 2)


def generate_assembly(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate random primitives that are attached to each other.

    Args:
        rng: The random number generator.

    Yields:
        One to seven primitives. In half of the shapes, all but the first are mirrored.
    """
    parts = [make_random_primitive(rng, 1)]
    is_symmetric = rng.sample_bernoulli(0.5)
    for _ in range(rng.randint(0, 6)):
        part = make_random_primitive(rng, rng.uniform(0.2, 0.9))
        parent = rng.choice(parts)
        if rng.sample_bernoulli(0.25):
            part = part.turned(rng.choice(("x", "y", "z")), rng.uniform(0, np.pi))
        parent_joint = rng.choice(parent.vertices) * rng.uniform(0.5, 1)
        part_joint = rng.choice(part.vertices) * rng.uniform(0.3, 1)
        parts.append(part.moved(*(parent_joint - part_joint)))
    yield parts[0]
    for part in parts[1:]:
        yield part.mirrored() if is_symmetric else part


def generate_blob(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a rock, a fruit or a sack, as a sphere displaced by a few plane waves.

    Args:
        rng: The random number generator.

    Yields:
        One mesh.
    """
    u, v = sample_superellipse(20)
    heights = u[:10, None]
    ring_radii = v[:10, None]
    sphere = stack_coordinates(u * ring_radii, heights, v * ring_radii)
    radii = np.ones(sphere.shape[:2])
    for _ in range(rng.randint(1, 6)):
        wave_vector = np.array([rng.gauss(0, 2) for _ in range(3)])
        amplitude = rng.uniform(0.03, 0.25)
        phase = rng.uniform(0, 7)
        radii *= 1 + amplitude * np.sin(sphere @ wave_vector + phase)
    yield make_loft(sphere * radii[..., None]).scaled([rng.uniform(0.4, 1) for _ in range(3)])


def generate_container(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a vase, a bottle, a mug, a bowl, a tub or a bin.

    Args:
        rng: The random number generator.

    Yields:
        The body, and sometimes a lid, wheels and a handle.
    """
    radius = rng.uniform(0.15, 0.5)
    height = rng.uniform(0.25, 1.2)
    if rng.sample_bernoulli(0.5):
        yield _make_random_revolution(rng, radius, height)
    else:
        yield from _generate_bin(rng, radius, height)
    if rng.sample_bernoulli(0.3):
        top, bottom = ((-radius * 0.8, height * fraction, 0) for fraction in (0.85, 0.25))
        control = (-radius - rng.uniform(0.2, 0.6), height * 0.6, 0)
        yield make_tube(sample_bezier(top, control, bottom), 0.025)


def _generate_bin(rng: RandomSampler, radius: float, height: float) -> Iterator[Mesh]:
    """Generate a tapered, open box with rounded corners, and sometimes a lid and wheels."""
    u, v = sample_superellipse(20, rng.uniform(3, 12))
    radii = np.array([[rng.uniform(0.65, 1)], [1]]) * radius
    aspect = rng.uniform(0.7, 1.5)
    yield make_loft(
        stack_coordinates(u * radii, np.array([[0], [height]]), v * radii * aspect), capped=False
    )
    base_x = radii[0, 0]
    z = base_x * aspect
    yield make_prism((-base_x, base_x), (0, 0.01), (-z, z), 6)
    if rng.sample_bernoulli(0.6):
        lid_x = radius * 1.06
        z = lid_x * aspect
        yield make_rounded_box(
            (-lid_x, lid_x), (height - 0.02, height + rng.uniform(0.02, 0.1)), (-z, z), 8
        )
    if rng.sample_bernoulli(0.3):
        yield make_wheel(0.1, 0.05).moved(-base_x, 0.08, z).mirrored()


def generate_stacked_lamp(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a pendant, a lamp post, a torch or a column from bodies and rods on one axis.

    Args:
        rng: The random number generator.

    Yields:
        The stack, and sometimes a bracket.
    """
    rod_radius = rng.uniform(0.003, 0.025)
    parts = []
    y = 0.0
    for index in range(rng.randint(1, 5)):
        if index % 2:
            length = rng.uniform(0.1, 1.2)
            part = make_revolution([rod_radius, rod_radius * rng.uniform(0.5, 1.5)], [0, length], 8)
        else:
            length = (
                rng.choice((rng.uniform(0.01, 0.06), rng.uniform(0.08, 0.5)))
                if index
                else rng.uniform(0.03, 0.8)
            )
            part = _make_random_revolution(rng, rng.uniform(0.04, 0.3), length)
        parts.append(part.moved(y=y))
        y += length
    stack = join_meshes(parts).scaled(
        (1, rng.choice((-1, 1)), rng.choice((1, 1, 1, rng.uniform(0.3, 3))))
    )
    yield stack
    if rng.sample_bernoulli(0.25):  # it hangs from a post or a wall
        bottom = stack.vertices[:, 1].min()
        top = stack.vertices[:, 1].max()
        post_x = -rng.uniform(0.2, 0.6)
        post_bottom = rng.choice((bottom - rng.uniform(0.1, 1), top - 0.2))
        yield make_tube([(0, top, 0), (post_x, top, 0)], rod_radius + 0.008, 4)
        yield make_tube([(post_x, top + 0.05, 0), (post_x, post_bottom, 0)], rod_radius + 0.008, 4)
        yield make_random_primitive(rng, 0.4).moved(post_x, post_bottom)


def generate_extrusion(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a bent sheet or an extruded outline, like a bracket, a screen or a guitar.

    Args:
        rng: The random number generator.

    Yields:
        One mesh.
    """
    if rng.sample_bernoulli(0.5):
        start, control, end = ((rng.uniform(-1, 1), rng.uniform(-1, 1), 0) for _ in range(3))
        path = sample_bezier(start, control, end, rng.choice((3, 9)))
        yield make_strip(path[:, :2], rng.uniform(0.01, 0.15), rng.uniform(0.1, 0.7))
        return
    u, v = sample_superellipse(20)
    half_profile = sample_profile(rng, 10, 0.2, 1)
    is_symmetric = rng.sample_bernoulli(0.5)
    radii = (
        np.r_[half_profile, half_profile[::-1]] if is_symmetric else sample_profile(rng, 20, 0.2, 1)
    )
    half_depth = rng.uniform(0.02, 0.4)
    mesh = make_loft(
        stack_coordinates(u * radii, v * radii * rng.uniform(0.3, 1), [[-half_depth], [half_depth]])
    )
    yield mesh.turned(rng.choice(("x", "y", "z")), np.pi / 2)


def generate_creature(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a biped or a quadruped.

    Args:
        rng: The random number generator.

    Yields:
        The torso, the neck, the head and the limbs.
    """
    is_biped = rng.sample_bernoulli(0.4)
    radius = rng.uniform(0.1, 0.22)
    leg_length = rng.uniform(0.2, 0.7)
    hip = np.array((0, leg_length, 0))
    chest = np.array((0.05, leg_length + 0.6, 0) if is_biped else (0.7, leg_length, 0))
    spine = np.linspace(hip - (chest - hip) * 0.15, chest, 6)
    yield make_tube(spine, radius * np.array([0.5, 0.95, 1, 1, 0.9, 0.5]), 12)

    head = chest + stack_coordinates(
        rng.uniform(0, 0.3) * (not is_biped), rng.uniform(0.1, 0.35), 0
    )
    head_radius = rng.uniform(0.07, 0.2)
    yield make_tube([chest, head], radius * 0.4)
    head_range = (-head_radius, head_radius)
    head_x = (-head_radius, head_radius * rng.uniform(1, 1.6))
    yield make_rounded_box(head_x, head_range, head_range, 2).moved(*head)

    is_asymmetric = rng.sample_bernoulli(0.5)
    limb_radius = radius * rng.uniform(0.25, 0.5)
    max_spread = 0.3 * is_biped + 0.05
    for joint in (hip, chest):
        for side in (-1, 1) if is_asymmetric else (1,):
            start = joint + stack_coordinates(0, 0, side * radius * 0.6)
            end = start + stack_coordinates(
                rng.uniform(-0.2, 0.2), -leg_length, side * rng.uniform(0, max_spread)
            )
            knee = (start + end) / 2 + (rng.uniform(-0.15, 0.15), 0, 0)
            limb = make_tube(
                sample_bezier(start, knee, end, 5), limb_radius * np.linspace(1, 0.5, 5)
            )
            yield limb if is_asymmetric else limb.mirrored()
