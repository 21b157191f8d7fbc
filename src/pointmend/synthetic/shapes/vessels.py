"""Boats, ships and submarines, from x = -0.5 at the stern to 0.5 at the bow."""

from collections.abc import Iterator

import numpy as np

from pointmend.structures import Mesh
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.primitives import (
    make_box,
    make_hull,
    make_loft,
    make_rounded_box,
    make_tube,
    make_wing,
    stack_coordinates,
)

_SECTION_X = np.linspace(-0.5, 0.5, 11)


def generate_vessel(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a ship, a yacht, a sailboat, a rowboat or a submarine.

    Args:
        rng: The random number generator.

    Yields:
        The hull, and the superstructure and fittings of its style.
    """
    style = rng.choice(("ship", "ship", "yacht", "yacht", "sailboat", "rowboat", "submarine"))
    half_beam = (
        rng.uniform(0.045, 0.09) if style in ("ship", "submarine") else rng.uniform(0.1, 0.18)
    )
    if style == "submarine":
        yield from _generate_submarine(rng, half_beam)
        return

    x = _SECTION_X
    deck_y = half_beam * rng.uniform(0.6, 1.1)
    bow_position = np.clip((x - rng.uniform(-0.15, 0.2)) / 0.5, 0, None)
    bow_position /= bow_position[-1]  # from 0 where the hull starts to narrow to 1 at the tip
    half_widths = half_beam * (1.005 - bow_position ** rng.uniform(1.6, 2.8))
    half_widths *= np.interp(x, [-0.5, -0.2], [rng.uniform(0.5, 1), 1])
    gunwale_y = deck_y * (1 + rng.uniform(0.05, 0.5) * bow_position**2)
    keel_y = deck_y * rng.uniform(0.3, 0.95) * bow_position**4
    u = np.linspace(-1, 1, 9)
    y = keel_y[:, None] + (gunwale_y - keel_y)[:, None] * np.abs(u) ** rng.uniform(1.3, 5)
    yield make_loft(
        stack_coordinates(x[:, None], y, half_widths[:, None] * u), closed=style != "rowboat"
    )

    if style == "rowboat":
        for index in rng.sample(range(1, 7), rng.randint(1, 3)):  # benches
            z = half_widths[index] * 0.9
            yield make_box(
                (x[index] - 0.03, x[index] + 0.03), (deck_y * 0.75, deck_y * 0.8), (-z, z)
            )
        return
    yield from _generate_superstructure(rng, style, half_beam, deck_y)
    if style == "sailboat":
        yield from _generate_rigging(rng, deck_y)
    elif style == "ship":
        turret_positions = (rng.uniform(0.24, 0.33), rng.uniform(-0.46, -0.38))
        turret_z = (-half_beam * 0.4, half_beam * 0.4)
        for center in turret_positions[: rng.randint(0, 2)]:
            yield make_rounded_box(
                (center - 0.03, center + 0.03), (deck_y, deck_y + 0.035), turret_z, 5
            )
    elif rng.sample_bernoulli(0.5):  # a railing
        yield make_tube(
            stack_coordinates(x[4:], gunwale_y[4:] + 0.03, half_widths[4:]), 0.002, 4
        ).mirrored()


def generate_vessel_with_inner_deck(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a vessel with a floor inside its hull, as many CAD models have.

    Args:
        rng: The random number generator.

    Yields:
        The parts of ``generate_vessel``, and the floor.
    """
    parts = list(generate_vessel(rng))
    lower = parts[0].vertices.min(0)
    upper = parts[0].vertices.max(0)
    y = lower[1] + (upper[1] - lower[1]) * rng.uniform(0.6, 0.9)
    scale = rng.uniform(0.5, 0.8)
    yield from parts
    yield make_box((lower[0] * scale, upper[0] * scale), (y, y), (lower[2] * 0.8, upper[2] * 0.8))


def _generate_submarine(rng: RandomSampler, radius: float) -> Iterator[Mesh]:
    """Generate a round hull, a tower and four tail fins."""
    x = _SECTION_X
    radii = radius * (1.002 - np.abs(2 * x) ** np.where(x < 0, 2, 6)) ** 0.5
    yield make_hull(x, -radii, radii, radii)
    tower_x = rng.uniform(0, 0.2)
    tower_y = (0, radius + rng.uniform(0.04, 0.08))
    yield make_rounded_box((tower_x - 0.06, tower_x + 0.06), tower_y, (-0.015, 0.015), 4)
    fin = make_wing((-0.38, 0, 0), radius * 1.2, (0.08, 0.05), 0.3, 0, 0.1)
    for index in range(4):
        yield fin.turned("x", index * np.pi / 2)


def _generate_superstructure(
    rng: RandomSampler, style: str, half_beam: float, deck_y: float
) -> Iterator[Mesh]:
    """Generate stories of decreasing size, and the funnels and antennas of a motor vessel."""
    rear = rng.uniform(-0.42, -0.15)
    front = rng.uniform(-0.05, 0.22)
    half_width = half_beam * rng.uniform(0.6, 0.8)
    top = deck_y
    for _ in range(1 if style == "sailboat" else rng.randint(1, 3)):
        length = front - rear
        height = rng.uniform(0.035, 0.06) if style == "yacht" else rng.uniform(0.02, 0.035)
        rake = length * (rng.uniform(0.1, 0.35) if style == "yacht" else 0.02)
        roof_y = top + height * np.array([1, 1, 0.1])
        yield make_hull([rear, front - rake, front], top - 0.005, roof_y, half_width, 8)
        rear = rear + length * rng.uniform(0, 0.25)
        front = front - rake - length * rng.uniform(0, 0.2)
        top += height
        half_width *= rng.uniform(0.7, 0.95)
    if style == "sailboat":
        return
    for _ in range(rng.randint(0, 3)):
        x = rng.uniform(rear, front)
        radius = rng.choice((0.003, rng.uniform(0.008, 0.02)))
        tip_y = (
            top + rng.uniform(0.02, 0.05) + 0.0002 / radius
        )  # a thin antenna is taller than a funnel
        yield make_tube([(x, deck_y, 0), (x - 0.01, tip_y, 0)], radius)


def _generate_rigging(rng: RandomSampler, deck_y: float) -> Iterator[Mesh]:
    """Generate masts with cambered sails, and sometimes a keel."""
    camber = rng.uniform(-0.08, 0.08)
    u = np.linspace(0, 1, 5)
    v = np.linspace(0, 1, 5)[:, None]
    masts = rng.choice(([(0.1, 0.48)], [(0.1, 0.48)], [(0.22, 0.32), (-0.15, 0.3)]))
    for mast_x, boom_length in masts:
        height = rng.uniform(0.5, 1.1)
        boom_y = deck_y + 0.08
        yield make_tube([(mast_x, deck_y, 0), (mast_x, deck_y + height, 0)], 0.006)
        yield make_tube([(mast_x, boom_y, 0), (mast_x - boom_length, boom_y, 0)], 0.005)
        sail_lengths = (boom_length, mast_x - 0.48)  # the mainsail, and a jib that reaches the bow
        for length in sail_lengths[: rng.choice((0, 1, 2, 2))]:
            x = mast_x - length * u * (1 - v * 0.97)
            y = deck_y + 0.09 + (height - 0.1) * v
            z = camber * np.sin(u * np.pi) * (1 - v)
            yield make_loft(stack_coordinates(x, y, z), closed=False, capped=False)
    if rng.sample_bernoulli(0.5):
        keel = make_wing((0.1, 0, 0), rng.uniform(0.08, 0.18), (0.2, 0.12), 0.4, 0, 0.1)
        yield keel.turned("x", np.pi / 2)
