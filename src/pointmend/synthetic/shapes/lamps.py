"""Table, floor, desk, wall and ceiling lamps, in meters."""

from collections.abc import Iterator

import numpy as np

from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.primitives import (
    make_box,
    make_revolution,
    make_rounded_box,
    make_tube,
    sample_bezier,
)


def generate_lamp(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a standing lamp, a lamp on an arm, or a hanging lamp.

    Args:
        rng: The random number generator.

    Returns:
        The base, the rods and the shades.
    """
    generate = rng.choice(
        [_generate_standing_lamp] * 2 + [_generate_arm_lamp, _generate_hanging_lamp]
    )
    return generate(rng, rng.uniform(0.006, 0.016))


def _generate_standing_lamp(rng: RandomSampler, rod_radius: float) -> Iterator[Mesh]:
    """Generate a shade on a pole, a vase or a tripod."""
    height = rng.choice((rng.uniform(0.25, 0.55), rng.uniform(0.25, 0.55), rng.uniform(1, 1.6)))
    radius = rng.uniform(0.1, 0.24)
    shade = _make_shade(rng, radius)
    yield shade.scaled((1, rng.choice((1, 1, 1, -1)), 1)).moved(y=height)
    style = rng.choice(("pole", "pole", "vase" if height < 1 else "pole", "vase", "tripod"))
    if style == "tripod":
        joint = (0, height * rng.uniform(0.5, 0.9), 0)
        foot = (radius * rng.uniform(0.7, 1.5), 0, 0)
        leg = make_tube([joint, foot], rod_radius)
        for index in range(3):
            yield leg.turned("y", index * 2 * np.pi / 3)
        yield make_tube([(0, height / 2, 0), (0, height, 0)], rod_radius)
        return
    yield _make_base(rng, radius * rng.uniform(0.45, 0.9))
    bulges = [rng.uniform(0, 0.5) * radius for _ in range(rng.randint(2, 6))]
    knots = [rod_radius + bulge if style == "vase" else rod_radius for bulge in bulges]
    t = np.linspace(0, 1, 12)
    radii = np.interp(t, np.linspace(0, 0.75, len(knots) + 1), [*knots, rod_radius])
    yield make_revolution(radii, t * height, 12)


def _generate_arm_lamp(rng: RandomSampler, rod_radius: float) -> Iterator[Mesh]:
    """Generate a shade on a curved or jointed arm, from a base or a wall plate."""
    height = rng.uniform(0.25, 1.2)
    extension = rng.uniform(0.15, 0.6)
    radius = rng.uniform(0.06, 0.16)
    elbow = (rng.uniform(-0.3, 0.1) * extension, height * rng.uniform(0.6, 1.5), 0)
    head = (extension, height, 0)
    if rng.sample_bernoulli(0.7):
        yield _make_base(rng, rng.uniform(0.08, 0.16))
    else:
        yield make_box((-0.02, 0), (-0.1, 0.1), (-0.06, 0.06))
        elbow = (extension, rng.uniform(-0.2, 0.2), 0)
    if rng.sample_bernoulli(0.5):
        yield make_tube(sample_bezier((0, 0, 0), elbow, head, 9), rod_radius)
    else:
        yield make_tube([(0, 0, 0), elbow], rod_radius, 4)
        yield make_tube([head, elbow], rod_radius, 4)
    yield _make_shade(rng, radius).turned("z", rng.uniform(0, 0.8)).moved(*head)


def _generate_hanging_lamp(rng: RandomSampler, rod_radius: float) -> Iterator[Mesh]:
    """Generate a pendant or a chandelier that hangs from y = 0."""
    bottom = -rng.uniform(0.2, 1)
    arm_count = rng.choice((0, 0, 0, 2, 3, 4, 5, 6))
    yield _make_base(rng, rng.uniform(0.04, 0.1)).scaled((1, -1, 1))
    yield make_tube([(0, 0, 0), (0, bottom, 0)], rod_radius * 0.6)
    if not arm_count:
        yield _make_shade(rng, rng.uniform(0.1, 0.3)).moved(y=bottom)
        return
    tip_x = rng.uniform(0.2, 0.45)
    tip_y = bottom + rng.uniform(-0.05, 0.15)
    control = (tip_x * 0.8, bottom - rng.uniform(0, 0.25), 0)
    arm = make_tube(sample_bezier((0, bottom, 0), control, (tip_x, tip_y, 0)), rod_radius * 0.7)
    shade = _make_shade(rng, rng.uniform(0.04, 0.1))
    shade = shade.scaled((1, rng.choice((-1, 1)), 1)).moved(tip_x, tip_y)
    for angle in np.linspace(0, 2 * np.pi, arm_count, endpoint=False):
        yield join_meshes([arm, shade]).turned("y", angle)


def _make_shade(rng: RandomSampler, radius: float) -> Mesh:
    """Make a thin shell around a bulb at the origin."""
    height = radius * rng.uniform(0.7, 2.2)
    style = rng.choice(("cone", "cone", "drum", "dome", "bell", "globe"))
    t = np.linspace(0, 1, 6)
    profiles = {
        "cone": 1 - t * rng.uniform(0.25, 0.8),
        "drum": np.ones_like(t),
        "dome": np.sqrt(1.01 - t**2),
        "bell": 0.3 + 0.7 * (1 - t) ** 2,
        "globe": np.sin(0.3 + 2.7 * t),
    }
    side_count = rng.choice((16, 16, 16, 4))
    shell = make_revolution(radius * profiles[style], (t - 0.5) * height, side_count, capped=False)
    socket = make_revolution([radius * 0.08] * 2, [-height * 0.1, height / 2], 8)
    bulb_range = (-radius * 0.2, radius * 0.2)
    return join_meshes([shell, socket, make_rounded_box(bulb_range, bulb_range, bulb_range, 2)])


def _make_base(rng: RandomSampler, radius: float) -> Mesh:
    """Make a round or square plate that stands at y = 0."""
    height = rng.uniform(0.01, 0.04)
    radii = [radius, radius, radius * rng.uniform(0.1, 1)]
    return make_revolution(radii, [0, height, height * 1.5], rng.choice((16, 16, 4)))
