"""Chairs and sofas, in meters."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.primitives import (
    Interval,
    make_box,
    make_loft,
    make_prism,
    make_rounded_box,
    make_tube,
    sample_bezier,
    space_evenly,
    stack_coordinates,
)
from pointmend.synthetic.shapes.supports import (
    generate_legs,
    generate_pedestal,
    generate_side_frames,
)


def generate_chair(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a chair or a bar stool with a backrest.

    Args:
        rng: The random number generator.

    Yields:
        The seat, the base, the backrest, and sometimes the armrests.
    """
    half_depth = rng.uniform(0.19, 0.29)
    half_width = rng.uniform(0.19, 0.32)
    seat_y = rng.choice([rng.uniform(0.3, 0.48)] * 6 + [rng.uniform(0.5, 0.75)])
    radius = rng.uniform(0.01, 0.028)
    thickness = rng.choice((rng.uniform(0.015, 0.05), rng.uniform(0.04, 0.15)))
    make_seat = rng.choice((make_prism, make_rounded_box))
    exponent = rng.choice((2.5, 4, 8, 16, 16))
    yield make_seat(
        (-half_depth, half_depth), (seat_y - thickness, seat_y), (-half_width, half_width), exponent
    )

    corner_scale = 0.5 ** (1 / exponent)  # the legs and the backrest must meet a round seat
    half_depth *= corner_scale
    half_width *= corner_scale
    joint_y = seat_y - thickness / 2
    generate_base = rng.choice([generate_legs] * 3 + [generate_pedestal, generate_side_frames])
    yield from generate_base(rng, half_depth, half_width, joint_y, radius)
    backrest = join_meshes(_generate_backrest(rng, half_width, rng.uniform(0.28, 0.7), radius))
    yield backrest.turned("z", rng.uniform(0, 0.3)).moved(radius - half_depth, joint_y)
    if rng.sample_bernoulli(0.45):
        armrest = join_meshes(_generate_armrest(rng, half_depth, half_width, radius))
        yield armrest.moved(y=seat_y).mirrored()


def _generate_backrest(
    rng: RandomSampler, half_width: float, height: float, radius: float
) -> Iterator[Mesh]:
    """Generate a vertical backrest at x = 0 that starts at y = 0."""
    style = rng.choice(("slats", "slats", "ladder", "panel", "shell", "shell", "padded"))
    concavity = rng.choice((0, rng.uniform(0.02, 0.1)))
    side_count = rng.choice((4, 8))
    if style == "padded":
        pad_x = (-rng.uniform(0.05, 0.14), 0.02)
        pad_y = (rng.uniform(-0.05, 0.1), height)
        yield make_rounded_box(pad_x, pad_y, (-half_width, half_width), rng.uniform(3, 9))
        yield make_box((-0.04, -0.02), (-0.03, height / 2), (-0.03, 0.03))
        return
    if style == "shell":
        yield _make_back_panel(rng, half_width, (0, height), concavity + rng.uniform(0, 0.15))
        return
    if style == "panel":
        bottom = height * rng.uniform(0.2, 0.6)
        rng.uniform(
            0, 0.15
        )  # a shell's extra concavity; skipping the draw would change every later one
        yield _make_back_panel(rng, half_width, (bottom, height), concavity)
    post_z = half_width - radius
    yield make_tube([(0, 0, post_z), (0, height, post_z)], radius, side_count).mirrored()
    if style == "panel":
        return

    bottom = height * rng.uniform(0.05, 0.4)
    arch_height = rng.choice((0, rng.uniform(0, 0.1)))
    rail_count = rng.randint(3, 5) if style == "ladder" else 2
    rail_path = sample_bezier((0, 0, -half_width), (-concavity, 0, 0), (0, 0, half_width), 5)
    rail = make_tube(rail_path, radius * 0.6, 4)
    for y in np.linspace(bottom, height, rail_count):
        yield rail.scaled((1, rng.uniform(1, 3), 1)).moved(y=y - radius)
    if arch_height:
        apex = (-concavity, height + 2 * arch_height, 0)
        yield make_tube(
            sample_bezier((0, height, -half_width), apex, (0, height, half_width)), radius * 0.7
        )
    if style == "slats":
        slat_count = rng.randint(1, 7)
        slat = make_tube([(0, bottom, 0), (0, height - radius, 0)], radius * 0.4, side_count)
        slat = slat.scaled((1, 1, rng.uniform(1, 1 + 8 / slat_count)))
        for z in space_evenly(half_width, slat_count):
            yield slat.moved(-concavity / 2 * (1 - (z / half_width) ** 2), 0, z)


def _make_back_panel(
    rng: RandomSampler, half_width: float, y_range: Interval, concavity: float
) -> Mesh:
    """Make a doubly curved board with rounded upper corners."""
    bottom, top = y_range
    u = np.linspace(-1, 1, 9)
    v = np.linspace(0, 1, 6)[:, None]
    x = concavity * (u**2 - 0.5) + rng.uniform(-0.02, 0.05) * np.sin(v * np.pi)
    y = bottom + (top - bottom) * v * (1 - rng.uniform(0, 0.25) * u**4)
    z = half_width * u * (1 + rng.uniform(-0.3, 0.15) * v)
    front = stack_coordinates(x, y, z)
    back = front[:, ::-1] - (rng.uniform(0.008, 0.03), 0, 0)
    return make_loft(np.concatenate([front, back], 1))


def _generate_armrest(
    rng: RandomSampler, half_depth: float, z: float, radius: float
) -> Iterator[Mesh]:
    """Generate the armrest at ``z`` for a seat whose top is at y = 0."""
    height = rng.uniform(0.15, 0.26)
    front = half_depth * rng.uniform(0.4, 1)
    back = -half_depth - 0.03
    style = rng.choice(("post", "bent", "solid", "pad"))
    if style == "solid":
        y_range = (-rng.uniform(0.05, 0.3), height)
        z_range = (z - 0.02, z + rng.uniform(0.03, 0.13))
        yield make_rounded_box((-half_depth, half_depth), y_range, z_range, rng.uniform(5, 12))
    elif style == "bent":
        corner = (front * 1.5, height * 1.3, z + rng.uniform(0, 0.06))
        yield make_tube(sample_bezier((back, height, z), corner, (front, -0.02, z)), radius * 0.8)
    else:
        post_x = front - radius if style == "post" else 0
        pad_x = (back if style == "post" else -front, front)
        yield make_tube([(post_x, -0.02, z), (post_x, height, z)], radius * 0.8, rng.choice((4, 8)))
        yield make_box(pad_x, (height, height + 0.02), (z - 0.025, z + rng.uniform(0.015, 0.04)))


def generate_sofa(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate an upholstered sofa with one to four seats.

    Args:
        rng: The random number generator.

    Yields:
        The frame, the legs, the backrest, the cushions, the arms, a chaise and pillows.
    """
    seat_count = rng.choice((1, 2, 2, 3, 3, 3, 4))
    exponent = rng.uniform(4, 14)
    half_depth = rng.uniform(0.33, 0.48)
    half_width = seat_count * rng.uniform(0.25, 0.36)
    bottom = rng.choice((0, rng.uniform(0.03, 0.1), rng.uniform(0.05, 0.2)))
    seat_y = rng.uniform(0.36, 0.48)
    top = seat_y + rng.uniform(0.25, 0.5)
    back_depth = rng.uniform(0.1, 0.24)
    pad_thickness = rng.uniform(0.08, 0.15)
    arm_width = rng.choice([0] + [rng.uniform(0.06, 0.26)] * 5)
    arm_top = rng.choice([top] + [seat_y + rng.uniform(0.1, 0.24)] * 3)
    x_range = (-half_depth, half_depth)
    back_x = back_depth - half_depth

    yield make_box(x_range, (bottom, seat_y - pad_thickness), (-half_width, half_width))
    if bottom:
        leg_radius = rng.uniform(0.015, 0.04)
        yield from generate_legs(rng, half_depth, half_width + arm_width, bottom + 0.01, leg_radius)
    back_z = (
        -half_width - arm_width * rng.uniform(0, 1),
        half_width + arm_width * rng.uniform(0, 1),
    )
    backrest = make_rounded_box((-back_depth, 0), (0, top - bottom), back_z, exponent * 2)
    yield backrest.turned("z", rng.choice((0, rng.uniform(0, 0.2)))).moved(back_x, bottom)

    seams = np.linspace(-half_width, half_width, rng.choice((1, seat_count, seat_count)) + 1)
    has_back_cushions = rng.sample_bernoulli(0.6)
    tilt = rng.uniform(0.05, 0.3)
    back_cushion_y = (0, top - seat_y + rng.uniform(-0.05, 0.1))
    for z_range in pairwise(seams):
        pad_y = (seat_y - pad_thickness, seat_y)
        yield make_rounded_box((back_x, half_depth + 0.02), pad_y, z_range, exponent)
        if has_back_cushions:
            back_cushion = make_rounded_box(
                (0, pad_thickness * 1.3), back_cushion_y, z_range, exponent * 0.7
            )
            yield back_cushion.turned("z", tilt).moved(back_x, seat_y - 0.02)

    if arm_width:
        arm_z = (half_width, half_width + arm_width)
        yield make_rounded_box(x_range, (bottom, arm_top), arm_z, exponent * 1.5).mirrored()
        if rng.sample_bernoulli(0.3):  # rolled arms
            path = [(x, arm_top - arm_width / 3, half_width + arm_width * 0.65) for x in x_range]
            yield make_tube(path, arm_width * 0.65, 12).mirrored()
    if seat_count > 2 and rng.sample_bernoulli(0.3):  # a chaise
        side = rng.choice((-1, 1))
        chaise_x = (half_depth, half_depth + rng.uniform(0.4, 1.1))
        chaise_z = (side * (half_width - 0.7), side * half_width)
        yield make_rounded_box(chaise_x, (bottom, seat_y), chaise_z, exponent * 1.5)
        if rng.sample_bernoulli(0.5):
            side_z = (side * half_width, side * (half_width + back_depth))
            yield make_rounded_box(chaise_x, (bottom, top), side_z, exponent * 2)
    for _ in range(rng.choice((0, 0, 1, 2, 3))):
        pillow = make_rounded_box((-0.06, 0.06), (0, 0.34), (-0.18, 0.18), 3)
        pillow = pillow.turned("z", rng.uniform(0.2, 0.6)).turned("y", rng.uniform(-0.6, 0.6))
        yield pillow.moved(rng.uniform(0, 0.1), seat_y, rng.uniform(-1, 1) * (half_width - 0.15))
