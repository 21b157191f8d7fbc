"""Tables and cabinets, in meters, with the long side along z."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.primitives import (
    Interval,
    make_box,
    make_prism,
    make_tube,
)
from pointmend.synthetic.shapes.supports import (
    generate_legs,
    generate_pedestal,
    generate_side_frames,
)


def generate_table(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a coffee table, a dining table or a desk.

    Args:
        rng: The random number generator.

    Yields:
        The top, the base, and sometimes a shelf.
    """
    half_depth = rng.uniform(0.22, 0.5)
    height = rng.choice((rng.uniform(0.3, 0.5), rng.uniform(0.6, 0.85), rng.uniform(0.6, 0.85)))
    half_width = half_depth * rng.choice((1, rng.uniform(1.2, 2.2), rng.uniform(1.5, 3)))
    base_height = height - rng.uniform(0.012, 0.07)
    radius = rng.uniform(0.012, 0.045)
    bounds = ((-half_depth, half_depth), (base_height, height), (-half_width, half_width))
    if rng.sample_bernoulli(0.3):
        yield make_prism(*bounds, rng.choice((2, 2, 5)))
        base_scale = 0.72
    else:
        yield make_box(*bounds)
        base_scale = rng.choice((1, rng.uniform(0.8, 1)))
    half_depth *= base_scale
    half_width *= base_scale

    special_style = "pedestal" if half_width < 1.6 * half_depth else "desk"
    style = rng.choice(("legs", "legs", "legs", "frames", special_style))
    if style == "pedestal":
        yield from generate_pedestal(rng, half_depth, half_width, base_height, radius)
    elif style == "frames":
        yield from generate_side_frames(rng, half_depth, half_width, base_height, radius)
    elif style == "desk":
        yield from _generate_desk_base(rng, half_depth, half_width, base_height)
    else:
        yield from generate_legs(rng, half_depth, half_width, base_height, radius)

    inner_x = half_depth - radius
    inner_z = half_width - radius
    if style == "legs" and rng.sample_bernoulli(0.5):
        apron_y = (base_height - rng.uniform(0.04, 0.13), base_height)
        yield make_box((inner_x - 0.02, inner_x), apron_y, (-inner_z, inner_z)).mirrored("x")
        yield make_box((-inner_x, inner_x), apron_y, (inner_z - 0.02, inner_z)).mirrored()
    if style in ("legs", "frames") and rng.sample_bernoulli(0.25):
        shelf_y = base_height * rng.uniform(0.15, 0.6)
        yield make_box((-inner_x, inner_x), (shelf_y, shelf_y + 0.02), (-inner_z, inner_z))


def _generate_desk_base(
    rng: RandomSampler, half_depth: float, half_width: float, height: float
) -> Iterator[Mesh]:
    """Generate drawers on one or both sides, and two side panels."""
    x_range = (-half_depth, half_depth)
    z_range = (half_width - min(rng.uniform(0.3, 0.45), 0.7 * half_width), half_width)
    y_range = (rng.choice((0, height * rng.uniform(0, 0.6))), height)
    fronts = _generate_compartment(rng, half_depth, y_range, z_range, "drawers")
    drawers = join_meshes([make_box(x_range, y_range, z_range), *fronts])
    yield (
        drawers.mirrored()
        if rng.sample_bernoulli(0.5)
        else drawers.scaled((1, 1, rng.choice((-1, 1))))
    )
    yield make_box(x_range, (0, height), (half_width - 0.02, half_width)).mirrored()


def generate_cabinet(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a cabinet with a grid of doors, drawers and open shelves.

    Args:
        rng: The random number generator.

    Yields:
        The legs, the top, the case and the compartments.
    """
    half_depth = rng.uniform(0.15, 0.32)
    half_width = rng.uniform(0.2, 0.95)
    bottom = rng.choice((0, 0, rng.uniform(0.04, 0.25)))
    thickness = rng.uniform(0.015, 0.035)
    top = bottom + rng.choice((rng.uniform(0.4, 1), rng.uniform(0.7, 2.1)))
    overhang = rng.choice((0, rng.uniform(0.01, 0.04)))
    x_range = (-half_depth, half_depth)
    z_range = (-half_width, half_width)
    if bottom:
        yield from generate_legs(rng, half_depth, half_width, bottom, rng.uniform(0.015, 0.035))
    top_x = half_depth + overhang
    top_z = half_width + overhang
    yield make_box((-top_x, top_x), (top - thickness, top), (-top_z, top_z))
    if rng.sample_bernoulli(0.4):  # a case without a modeled interior
        yield make_box(x_range, (bottom, top - thickness), z_range)
        styles: tuple[str, ...] = ("door", "drawers")
    else:
        yield make_box(x_range, (bottom, top), (half_width - thickness, half_width)).mirrored()
        yield make_box(x_range, (bottom, bottom + thickness), z_range)
        yield make_box((-half_depth, thickness / 2 - half_depth), (bottom, top), z_range)
        styles = ("door", "drawers", "shelves")

    column_count = max(1, round(2 * half_width / rng.uniform(0.35, 0.8)))
    column_edges = np.linspace(thickness - half_width, half_width - thickness, column_count + 1)
    row_edges = [bottom + thickness, top - thickness]
    if rng.sample_bernoulli(0.5):
        row_edges.insert(1, bottom + (top - bottom) * rng.uniform(0.25, 0.75))
    for row in pairwise(row_edges):
        style = rng.choice(styles)
        for column in pairwise(column_edges):
            if rng.sample_bernoulli(0.2):
                style = rng.choice(styles)
            yield from _generate_compartment(rng, half_depth, row, column, style)
            if style == "shelves":  # a divider
                yield make_box(x_range, row, (column[1], column[1] + thickness / 2))


def _generate_compartment(
    rng: RandomSampler, half_depth: float, y_range: Interval, z_range: Interval, style: str
) -> Iterator[Mesh]:
    """Generate the shelves, the door or the drawer fronts of one compartment."""
    bottom, top = y_range
    left, right = z_range
    row_count = 1 if style == "door" else max(1, round((top - bottom) / rng.uniform(0.16, 0.4)))
    handle_half_length = rng.uniform(0.01, 0.07)
    handle_offsets = (-handle_half_length, handle_half_length)
    handle_x = half_depth + 0.03
    for lower, upper in pairwise(np.linspace(bottom, top, row_count + 1)):
        if style == "shelves":
            yield make_box((-half_depth, half_depth), (lower, lower + 0.018), z_range)
            continue
        front_x = (half_depth - 0.005, half_depth + 0.015)
        yield make_box(front_x, (lower + 0.006, upper - 0.006), (left + 0.006, right - 0.006))
        handle_y = (lower + upper) / 2
        if style == "door":
            path = [(handle_x, handle_y + offset, left + 0.04) for offset in handle_offsets]
        else:
            path = [(handle_x, handle_y, (left + right) / 2 + offset) for offset in handle_offsets]
        yield make_tube(path, 0.008, 4)
