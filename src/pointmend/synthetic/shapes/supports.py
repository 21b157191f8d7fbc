"""The bases of seats, tables and cabinets. The three generators are interchangeable."""

from collections.abc import Iterator

import numpy as np

from pointmend.structures import Mesh
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.primitives import (
    make_box,
    make_revolution,
    make_rounded_box,
    make_tube,
    sample_bezier,
)


def generate_legs(
    rng: RandomSampler, half_depth: float, half_width: float, height: float, radius: float
) -> Iterator[Mesh]:
    """Generate four legs, sometimes with stretchers.

    Args:
        rng: The random number generator.
        half_depth: Half of the extent along x of the top that it carries.
        half_width: Half of that extent along z.
        height: The base spans y from 0 to this.
        radius: Nominal radius of its bars.

    Yields:
        The parts of the base.
    """
    inset = radius + rng.choice((0, rng.uniform(0, 0.2))) * min(half_depth, half_width)
    x = half_depth - inset
    z = half_width - inset
    side_count = rng.choice((4, 4, 8))
    splay = rng.choice((0, 0, rng.uniform(0.03, 0.2))) * height
    top = np.array((x, height, z))
    foot = np.array((x + splay, 0, z + splay * rng.uniform(0, 1)))
    style = rng.choice(("straight", "straight", "tapered", "turned", "bowed"))
    middle = (top + foot) / 2
    if style == "bowed":
        middle += np.array((1, 0, 1)) * rng.uniform(-0.15, 0.15) * height
    if style == "turned":
        radii = np.array([radius * rng.uniform(0.55, 1.35) for _ in range(9)])
        leg = make_tube(np.linspace(top, foot, 9), radii)
    else:
        taper = 1 if style == "straight" else rng.uniform(0.45, 0.8)
        radii = np.linspace(radius, radius * taper, 5)
        leg = make_tube(sample_bezier(top, middle, foot, 5), radii, side_count)
    yield leg.mirrored("x").mirrored()

    if height > 8 * radius and style != "bowed" and rng.sample_bernoulli(0.4):
        joint = foot + (top - foot) * rng.uniform(0.15, 0.5)
        yield make_tube([joint, joint * (-1, 1, 1)], radius * 0.6, side_count).mirrored()
        joint = joint * (rng.choice((0, 1)), 1, 1)  # one central stretcher, or two
        stretcher = make_tube([joint, joint * (1, 1, -1)], radius * 0.6, side_count)
        yield stretcher.mirrored("x") if joint[0] else stretcher


def generate_pedestal(
    rng: RandomSampler, half_depth: float, half_width: float, height: float, radius: float
) -> Iterator[Mesh]:
    """Generate one column, on a disc or on a star of feet that may have casters.

    Args:
        rng: The random number generator.
        half_depth: Half of the extent along x of the top that it carries.
        half_width: Half of that extent along z.
        height: The base spans y from 0 to this.
        radius: Nominal radius of its bars.

    Yields:
        The parts of the base.
    """
    base_radius = min(half_depth, half_width) * rng.uniform(0.6, 1.1)
    radius = radius * rng.uniform(1.1, 2)
    if rng.sample_bernoulli(0.45):
        flare = rng.uniform(0.05, 0.4)
        radii = [base_radius, base_radius, radius * 2, radius, radius, radius * rng.uniform(1, 4)]
        heights = np.array([0, 0.03, 0.03 + flare / 3, 0.05 + flare, 0.85, 1]) * height
        yield make_revolution(radii, heights)
        return
    hub_y = height * rng.uniform(0.15, 0.35)
    caster_radius = rng.choice((0, radius))
    yield make_revolution([radius, radius], [hub_y * 0.8, height], 8)
    tip = (base_radius, 2 * caster_radius, 0)
    foot = make_tube(
        sample_bezier((0, hub_y, 0), (base_radius * 0.6, hub_y, 0), tip, 4), radius * 0.6, 4
    )
    caster_x = (base_radius - caster_radius, base_radius + caster_radius)
    caster = make_rounded_box(caster_x, (0, 2 * caster_radius), (-caster_radius, caster_radius), 2)
    for angle in np.linspace(0, 2 * np.pi, rng.choice((3, 4, 5, 5)), endpoint=False):
        yield foot.turned("y", angle)
        if caster_radius:
            yield caster.turned("y", angle)


def generate_side_frames(
    rng: RandomSampler, half_depth: float, half_width: float, height: float, radius: float
) -> Iterator[Mesh]:
    """Generate a panel, a loop, a cantilever, a cross or a trestle on each side.

    Args:
        rng: The random number generator.
        half_depth: Half of the extent along x of the top that it carries.
        half_width: Half of that extent along z.
        height: The base spans y from 0 to this.
        radius: Nominal radius of its bars.

    Yields:
        The parts of the base.
    """
    x = half_depth - radius
    z = (half_width - radius) * rng.choice((1, rng.uniform(0.7, 1)))
    side_count = rng.choice((4, 8))
    style = rng.choice(("panel", "panel", "loop", "cantilever", "cross", "trestle"))
    if style == "panel":
        yield make_box((-x, x), (0, height), (z - radius, z + radius * 0.5)).mirrored()
        if rng.sample_bernoulli(0.5):  # a back panel
            yield make_box((-x, radius - x), (height * rng.uniform(0, 0.6), height), (-z, z))
        return
    bars: dict[str, list[tuple[float, ...]]] = {
        "loop": [(x, height, x, 0), (x, 0, -x, 0), (-x, 0, -x, height)],
        "cantilever": [(x, height, x, 0), (x, 0, -x, 0)],
        "cross": [(x, height, -x, 0), (-x, height, x, 0)],
        "trestle": [(0, height, 0, 0), (x, 0, -x, 0), (x, height, -x, height)],
    }
    for x0, y0, x1, y1 in bars[style]:
        yield make_tube([(x0, y0, z), (x1, y1, z)], radius * 0.8, side_count).mirrored()
    crossbar_xy = (-x, 0) if style in ("loop", "cantilever") else (0, height / 2)
    yield make_tube([(*crossbar_xy, -z), (*crossbar_xy, z)], radius * 0.7, side_count)
