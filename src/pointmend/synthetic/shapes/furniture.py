"""Furniture styles that the eight families lack, in meters."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.primitives import (
    Interval,
    make_box,
    make_loft,
    make_prism,
    make_revolution,
    make_rounded_box,
    make_strip,
    make_tube,
    sample_bezier,
    sample_profile,
    sample_superellipse,
    space_evenly,
    stack_coordinates,
)
from pointmend.synthetic.shapes.supports import (
    generate_legs,
    generate_pedestal,
    generate_side_frames,
)


def generate_armchair(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a club chair from a few blocks.

    Args:
        rng: The random number generator.

    Yields:
        The seat, the backrest, the arms, the legs and the cushions.
    """
    yield from _generate_block_seat(rng, half_width=rng.uniform(0.22, 0.38))


def generate_block_sofa(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a plain sofa from a few blocks.

    Args:
        rng: The random number generator.

    Yields:
        The seat, the backrest, the arms, the legs, the cushions and sometimes a chaise.
    """
    yield from _generate_block_seat(rng, half_width=rng.uniform(0.5, 1.4))


def _generate_block_seat(rng: RandomSampler, half_width: float) -> Iterator[Mesh]:
    """Generate a seat of the given width from blocks with sharp or rounded edges."""
    half_depth = rng.uniform(0.3, 0.5)
    bottom = rng.choice((0, rng.uniform(0.02, 0.1), rng.uniform(0.05, 0.28)))
    seat_y = bottom + rng.uniform(0.08, 0.4)
    top = seat_y + rng.uniform(0.2, 0.55)
    back_depth = rng.uniform(0.04, 0.25)
    arm_width = rng.choice(
        (0, rng.uniform(0.03, 0.1), rng.uniform(0.08, 0.24), rng.uniform(0.08, 0.24))
    )
    exponent = rng.choice((None, None, rng.uniform(6, 20)))
    back_x = back_depth - half_depth
    outer_z = half_width + arm_width

    def make_block(x: Interval, y: Interval, z: Interval) -> Mesh:
        return make_rounded_box(x, y, z, exponent) if exponent else make_box(x, y, z)

    yield make_block((-half_depth, half_depth), (bottom, seat_y), (-half_width, half_width))
    backrest = make_block((-back_depth, 0), (0, top - bottom), (-outer_z, outer_z))
    yield backrest.turned("z", rng.choice((0, 0, rng.uniform(0, 0.25)))).moved(back_x, bottom)
    if arm_width:
        arm_top = rng.choice((top, seat_y + (top - seat_y) * rng.uniform(0.3, 0.8)))
        arm_front = half_depth * rng.choice((1, rng.uniform(0.6, 1)))
        arm = make_block((-half_depth, arm_front), (bottom, arm_top), (half_width, outer_z))
        yield arm.mirrored() if rng.sample_bernoulli(0.92) else arm
    if bottom:
        generate_base = rng.choice((generate_legs, generate_legs, generate_side_frames))
        yield from generate_base(rng, half_depth, outer_z, bottom + 0.01, rng.uniform(0.01, 0.035))

    pad_thickness = rng.uniform(0.05, 0.16)
    pad_top = seat_y + pad_thickness
    pad_count = max(1, round(2 * half_width / rng.uniform(0.5, 1.2)))
    z_ranges = list(pairwise(np.linspace(-half_width, half_width, pad_count + 1)))
    if rng.sample_bernoulli(0.65):
        for z_range in z_ranges:
            yield make_block((back_x, half_depth), (seat_y, pad_top), z_range)
    if rng.sample_bernoulli(0.45):
        back_pad_y = (pad_top, top + pad_thickness / 2)
        for z_range in z_ranges:
            yield make_block((back_x, back_x + pad_thickness), back_pad_y, z_range)
    if half_width > 0.7 and rng.sample_bernoulli(0.3):  # a chaise
        side = rng.choice((-1, 1))
        chaise_x = (half_depth, half_depth + rng.uniform(0.3, 1.3))
        chaise_z = (side * (half_width - rng.uniform(0.55, 0.8)), side * half_width)
        yield make_block(chaise_x, (bottom, pad_top), chaise_z)
        if rng.sample_bernoulli(0.6):
            side_z = (side * half_width, side * (half_width + max(arm_width, 0.1)))
            yield make_block(chaise_x, (bottom, top), side_z)


def generate_tub_chair(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a chair whose backrest wraps around the seat to form the arms.

    Args:
        rng: The random number generator.

    Yields:
        The shell, the seat, and a base if the shell does not reach the floor.
    """
    half_depth = rng.uniform(0.24, 0.38)
    half_width = rng.uniform(0.24, 0.4)
    seat_y = rng.uniform(0.3, 0.46)
    exponent = rng.uniform(2, 5)
    bottom = rng.choice((0.02, seat_y - rng.uniform(0.02, 0.15), seat_y - 0.05))
    thickness = rng.uniform(0.02, 0.25)  # fraction of the radius
    opening = rng.randint(2, 5)  # points removed on each side of the front
    u, v = (values[opening:-opening] for values in sample_superellipse(24, exponent))
    frontness = (u + 1) / (u.max() + 1)
    top = seat_y + rng.uniform(0.2, 0.5) * (1 - rng.uniform(0, 0.7) * frontness**1.5)
    flare = rng.uniform(1, 1.3)
    section = ((1, bottom), (flare, top), (flare - thickness, top), (1 - thickness, bottom))
    edges = [
        stack_coordinates(half_depth * u * scale, y, half_width * v * scale) for scale, y in section
    ]
    yield make_loft(np.stack(edges, 1))
    pad_y = (max(bottom, seat_y - rng.uniform(0.04, 0.35)), seat_y)
    pad_z = (-half_width * 0.9, half_width * 0.9)
    yield make_prism((-half_depth * 0.9, half_depth), pad_y, pad_z, exponent)
    if bottom > 0.1:
        generate_base = rng.choice((generate_legs, generate_legs, generate_pedestal))
        radius = rng.uniform(0.01, 0.025)
        yield from generate_base(rng, half_depth * 0.8, half_width * 0.8, bottom + 0.01, radius)


def generate_sheet_chair(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a dining chair or a lounger whose seat and backrest are one bent sheet.

    Args:
        rng: The random number generator.

    Yields:
        The sheet, a base unless the sheet continues to the floor, and sometimes armrests.
    """
    recline = rng.choice((rng.uniform(0, 0.3), rng.uniform(0, 0.3), rng.uniform(0.4, 1)))  # radians
    seat_y = rng.uniform(0.4, 0.48) - 0.2 * recline
    half_width = rng.uniform(0.2, 0.35)
    front = rng.uniform(0.2, 0.3) + rng.uniform(0, 0.8) * recline
    back_length = rng.uniform(0.35, 0.8)
    top = (-0.2 - back_length * np.sin(recline), seat_y + back_length * np.cos(recline), 0)
    knee = (front, seat_y + rng.uniform(0, 0.1) * recline, 0)
    hip = (-0.2, seat_y - rng.uniform(0, 0.08), 0)
    sections: list[ArrayLike] = [sample_bezier(top, hip, (0, seat_y - 0.02, 0), 6), [knee]]
    is_cantilever = rng.sample_bernoulli(0.3)
    if is_cantilever:
        heel = (rng.uniform(-0.25, 0.3), 0, 0)
        sections += [
            sample_bezier(knee, (front + 0.1, seat_y * 0.7, 0), heel, 5)[1:],
            [(-0.3, 0, 0)],
        ]
    else:
        sections.append([(front + 0.05, knee[1] - rng.uniform(0.01, 0.06 + 0.2 * recline), 0)])
    thickness = rng.choice((rng.uniform(0.005, 0.02), rng.uniform(0.02, 0.1)))
    yield make_strip(np.concatenate(sections)[:, :2], thickness, half_width)
    if not is_cantilever:
        generate_base = rng.choice(
            (generate_legs, generate_side_frames, generate_side_frames, generate_pedestal)
        )
        radius = rng.uniform(0.008, 0.02)
        base = join_meshes(generate_base(rng, (front + 0.2) / 2, half_width, seat_y - 0.03, radius))
        yield base.moved((front - 0.2) / 2)
    if rng.sample_bernoulli(0.3):
        path = sample_bezier(
            (-0.25, seat_y + 0.2, half_width),
            (0.35, seat_y + 0.3, half_width),
            (0.2, seat_y - 0.03, half_width),
        )
        yield make_tube(path, rng.uniform(0.008, 0.025), 4).mirrored()


def _generate_planks(
    rng: RandomSampler, half_depth: float, top: float, half_width: float
) -> Iterator[Mesh]:
    """Generate a horizontal surface at y = ``top``, from one board or from slats."""
    thickness = rng.uniform(0.01, 0.06)
    plank_count = rng.choice((1, 1, rng.randint(3, 8)))
    gap = rng.uniform(0.003, 0.02) * (plank_count > 1)
    for start, end in pairwise(np.linspace(-half_depth, half_depth, plank_count + 1)):
        yield make_box((start, end - gap), (top - thickness, top), (-half_width, half_width))


def generate_bench(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a bench.

    Args:
        rng: The random number generator.

    Yields:
        The seat, the base, and sometimes a backrest.
    """
    half_depth = rng.uniform(0.15, 0.3)
    half_width = rng.uniform(0.5, 1.1)
    seat_y = rng.uniform(0.35, 0.5)
    radius = rng.uniform(0.015, 0.04)
    yield from _generate_planks(rng, half_depth, seat_y, half_width)
    generate_base = rng.choice((generate_legs, generate_side_frames))
    yield from generate_base(rng, half_depth, half_width, seat_y - 0.01, radius)
    if rng.sample_bernoulli(0.6):  # the backrest is built flat, and then raised
        half_height = rng.uniform(0.15, 0.3)
        planks = join_meshes(
            _generate_planks(rng, half_height * rng.uniform(0.5, 1), 0, half_width)
        )
        post_z = half_width - radius
        posts = make_tube([(0, 0, post_z), (2 * half_height, 0, post_z)], radius, 4).mirrored()
        backrest = join_meshes([planks.moved(half_height), posts])
        yield backrest.turned("z", np.pi / 2 + rng.uniform(0, 0.3)).moved(-half_depth, seat_y)


def generate_frame_table(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a table, a stool or a rack from bars along some edges of a box.

    Args:
        rng: The random number generator.

    Yields:
        The top, the legs, rails and shelves at up to three heights, and sometimes a drawer box.
    """
    x = rng.uniform(0.15, 0.5)  # of the legs, as is z
    height = rng.uniform(0.25, 1.1)
    radius = rng.uniform(0.006, 0.04)
    z = x * rng.choice((1, rng.uniform(1, 3)))
    side_count = rng.choice((4, 4, 8))
    overhang = rng.choice((0, rng.uniform(0, 0.15)))
    yield from _generate_planks(
        rng, x + radius + overhang / 2, height + 0.02, z + radius + overhang
    )
    yield make_tube([(x, 0, z), (x, height, z)], radius, side_count).mirrored().mirrored("x")
    low_y = rng.choice((radius, height * rng.uniform(0.1, 0.4)))
    middle_y = height * rng.uniform(0.4, 0.7)
    for y in (height - radius, low_y, middle_y):
        if not rng.sample_bernoulli(0.9 if y > 0.8 * height else 0.4):
            continue
        stretch = rng.choice((1, rng.uniform(1, 2.5)))
        side_rails = make_tube([(x, 0, z), (-x, 0, z)], radius * 0.7, side_count).mirrored()
        long_rails = make_tube([(x, 0, z), (x, 0, -z)], radius * 0.7, side_count).mirrored("x")
        rails = join_meshes([side_rails, long_rails] if rng.sample_bernoulli(0.7) else [side_rails])
        yield rails.scaled((1, stretch, 1)).moved(y=y - radius * (stretch - 1))
        if y < 0.8 * height and rng.sample_bernoulli(0.4):
            yield from _generate_planks(rng, x, y + 0.01, z)
    if rng.sample_bernoulli(0.2):
        yield make_box((-x, x), (height * rng.uniform(0.55, 0.85), height), (-z, z))


def generate_solid_table(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a table on turned columns, on a block or on panels.

    Args:
        rng: The random number generator.

    Yields:
        The top, the base, and sometimes a plinth.
    """
    half_depth = rng.uniform(0.25, 0.6)
    height = rng.uniform(0.25, 0.9)
    half_width = half_depth * rng.choice((1, 1, rng.uniform(1, 2.5)))
    top_y = (height, height + rng.uniform(0.008, 0.1))
    bounds = ((-half_depth, half_depth), top_y, (-half_width, half_width))
    yield make_prism(*bounds, 2) if rng.sample_bernoulli(0.5) else make_box(*bounds)
    style = rng.choice(("turned", "turned", "block", "panels"))
    base_scale = rng.uniform(0.3, 0.95)
    base_x = (-half_depth * base_scale, half_depth * base_scale)
    if style == "turned":
        radii = sample_profile(rng, 9, 0.1, 1) * half_depth * base_scale
        column = make_revolution(radii, np.linspace(0, height, 9), rng.choice((16, 16, 4)))
        is_long = half_width > 1.6 * half_depth
        yield column.moved(z=half_width * 0.55).mirrored() if is_long else column
    elif style == "block":
        block_z = (-half_width * rng.uniform(0.3, 0.95), half_width * base_scale)
        yield make_box(base_x, (0, height), block_z).mirrored()
    else:
        thickness = rng.uniform(0.015, 0.1)
        outer_z = half_width * rng.choice((1, rng.uniform(0.5, 1)))
        panel_x = (-half_depth * rng.choice((1, base_scale)), half_depth)
        yield make_box(panel_x, (0, height), (outer_z - thickness, outer_z)).mirrored()
    if rng.sample_bernoulli(0.4):
        plinth_z = (-half_width * base_scale, half_width * base_scale)
        yield make_box(base_x, (0, rng.uniform(0.015, 0.08)), plinth_z)


def generate_board_cabinet(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a wardrobe, a bookcase or a chest from boards with two faces each.

    Args:
        rng: The random number generator.

    Yields:
        The base, the case, and sometimes a door, a molding and a hutch.
    """
    half_depth = rng.uniform(0.06, 0.33)
    half_width = rng.uniform(0.18, 1)
    height = rng.choice((rng.uniform(0.3, 1), rng.uniform(0.8, 2.2)))
    bottom = rng.choice((0, 0, rng.uniform(0.03, 0.15), rng.uniform(0.05, 0.5)))
    thickness = rng.uniform(0.006, 0.035)
    top = bottom + height
    x_range = (-half_depth, half_depth)
    y_range = (bottom, top)
    z_range = (-half_width, half_width)
    inner_z = half_width - thickness
    if bottom:
        generate_base = rng.choice((generate_legs, generate_legs, generate_side_frames))
        yield from generate_base(rng, half_depth, half_width, bottom, rng.uniform(0.01, 0.03))
    if rng.sample_bernoulli(0.35):
        yield make_box(x_range, y_range, z_range)
    else:
        yield make_box(x_range, y_range, (inner_z, half_width)).mirrored()
        shelf_count = rng.choice((0, 0, round(height / rng.uniform(0.25, 0.6))))
        for y in np.linspace(bottom, top - thickness, shelf_count + 2):
            yield make_box(x_range, (y, y + thickness), z_range)
        divider_count = rng.choice((0, 0, int(half_width / 0.35)))
        for z in space_evenly(half_width, divider_count):
            yield make_box(x_range, y_range, (z - thickness / 2, z + thickness / 2))
        if rng.sample_bernoulli(0.92):  # the back
            yield make_box((-half_depth, thickness - half_depth), y_range, z_range)
    if rng.sample_bernoulli(0.7):
        door_y = (
            bottom + thickness,
            bottom + height * rng.choice((1, 1, 1, rng.uniform(0.3, 0.6))),
        )
        yield make_box((half_depth, half_depth + thickness), door_y, (-inner_z, inner_z))
    if rng.sample_bernoulli(0.35):
        overhang = rng.uniform(0.01, 0.05)
        molding_y = rng.choice((bottom, top, top))
        molding_z = (-half_width - overhang, half_width + overhang)
        yield make_box(
            (-half_depth, half_depth + overhang),
            (molding_y, molding_y + rng.uniform(0.02, 0.08)),
            molding_z,
        )
    if rng.sample_bernoulli(0.15):  # a dresser's mirror or hutch
        z = half_width * rng.uniform(0.5, 1)
        hutch_x = (-half_depth, -half_depth + rng.choice((0.03, half_depth)))
        yield make_box(hutch_x, (top, top + rng.uniform(0.3, 0.9)), (-z, z))


def generate_bed(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a bed with its head at -x.

    Args:
        rng: The random number generator.

    Yields:
        The frame, the mattress, the headboard, and sometimes a footboard and pillows.
    """
    half_length = rng.uniform(0.9, 1.1)
    half_width = rng.uniform(0.4, 0.95)
    bottom = rng.choice((0, rng.uniform(0.05, 0.3)))
    top = rng.uniform(0.35, 0.6)
    x_range = (-half_length, half_length)
    z_range = (-half_width, half_width)
    yield make_box(x_range, (bottom, top - 0.04), z_range)
    yield make_rounded_box(
        x_range, (top - 0.05, top + rng.uniform(0.05, 0.2)), z_range, rng.uniform(6, 16)
    )
    headboard_x = (-half_length - rng.uniform(0.03, 0.15), -half_length)
    yield make_box(headboard_x, (0, top + rng.uniform(0.2, 0.8)), z_range)
    if bottom:
        yield make_box(
            (half_length, half_length + 0.05), (0, top + rng.uniform(-0.1, 0.3)), z_range
        )
    if rng.sample_bernoulli(0.6):
        pillow_x = (-half_length, 0.4 - half_length)
        yield make_rounded_box(
            pillow_x, (top + 0.1, top + 0.3), (0.03, half_width * 0.9), 3
        ).mirrored()
