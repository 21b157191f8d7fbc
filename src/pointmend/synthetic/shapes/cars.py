"""Cars and trucks, from x = -0.5 at the rear to 0.5 at the front."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pointmend.structures import Mesh
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.primitives import (
    make_box,
    make_hull,
    make_loft,
    make_rounded_box,
    make_wheel,
    stack_coordinates,
)


class CarLayout(NamedTuple):
    """The proportions of a car."""

    style: str
    cabin_rear: float  # x
    cabin_front: float  # x
    beltline: float  # y at which the windows start
    roof: float  # y


CAR_LAYOUTS = (
    CarLayout("sedan", -0.34, 0.22, 0.2, 0.31),
    CarLayout("sedan", -0.36, 0.24, 0.2, 0.3),
    CarLayout("hatchback", -0.49, 0.26, 0.22, 0.36),
    CarLayout("sports", -0.38, 0.2, 0.18, 0.26),
    CarLayout("convertible", -0.2, 0.18, 0.19, 0.27),
    CarLayout("utility", -0.495, 0.22, 0.25, 0.39),
    CarLayout("van", -0.498, 0.42, 0.23, 0.43),
    CarLayout("pickup", -0.12, 0.24, 0.22, 0.35),
)
_GROUND_CLEARANCE = 0.6  # tire radii


def generate_car(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a passenger car, a van or a pickup.

    Args:
        rng: The random number generator.

    Yields:
        The body, the wheels, the cabin, the mirrors, and seats, bed rails or a spoiler.
    """
    layout = rng.choice(CAR_LAYOUTS)
    height_scale = rng.uniform(0.9, 1.1)
    half_width = rng.uniform(0.18, 0.225)
    tire_radius = rng.uniform(0.064, 0.085)
    layout = layout._replace(
        cabin_front=layout.cabin_front + rng.uniform(-0.04, 0.04),
        beltline=layout.beltline * height_scale,
        roof=layout.roof * height_scale,
    )
    style, rear, front, beltline, roof = layout
    floor = tire_radius * _GROUND_CLEARANCE
    axles = (-rng.uniform(0.26, 0.32), rng.uniform(0.28, 0.34))

    yield _make_body(rng, layout, half_width, axles, tire_radius)
    for axle in axles:
        yield make_wheel(tire_radius, 0.05).moved(axle, tire_radius, half_width - 0.025).mirrored()
        well_x = (axle - tire_radius * 1.2, axle + tire_radius * 1.2)
        yield make_box(well_x, (floor, tire_radius * 1.6), (0.06 - half_width, half_width - 0.06))
    yield _make_cabin(rng, layout, half_width)
    mirror_z = (half_width * 0.9, half_width + 0.03)
    yield make_box((front - 0.06, front - 0.04), (beltline, beltline + 0.022), mirror_z).mirrored()

    if rng.sample_bernoulli(0.7):
        seat_rows = (front - 0.27, front - 0.45) if front - rear > 0.55 else (front - 0.27,)
        for x in seat_rows:
            seat = make_rounded_box(
                (x, x + 0.12), (floor + 0.03, floor + 0.07), (0.02, half_width * 0.75), 4
            )
            yield seat.mirrored()
            backrest_y = (floor + 0.04, roof - 0.04)
            yield make_rounded_box(
                (x - 0.03, x + 0.01), backrest_y, (0.03, half_width * 0.7), 4
            ).mirrored()
    if style == "pickup":
        rail_z = (half_width - 0.025, half_width - 0.005)
        yield make_box((-0.49, rear), (beltline - 0.01, beltline + 0.025), rail_z).mirrored()
    elif style == "sports" and rng.sample_bernoulli(0.6):
        spoiler_z = (-half_width * 0.9, half_width * 0.9)
        yield make_box((-0.5, -0.43), (beltline + 0.04, beltline + 0.046), spoiler_z)
        strut_z = (half_width * 0.5, half_width * 0.53)
        yield make_box((-0.47, -0.45), (beltline * 0.9, beltline + 0.04), strut_z).mirrored()


def _make_body(
    rng: RandomSampler,
    layout: CarLayout,
    half_width: float,
    axles: tuple[float, float],
    tire_radius: float,
) -> Mesh:
    """Make the body up to the beltline, with an arch over each axle."""
    arches = [axle + tire_radius * np.array([-1.2, -0.8, 0, 0.8, 1.2]) for axle in axles]
    x = np.sort(np.concatenate([[-0.5, -0.485, -0.45, 0, 0.46, 0.487, 0.5], *arches]))
    top_knots = [rng.uniform(0.75, 0.95), 1, 1, rng.uniform(0.72, 0.92), rng.uniform(0.5, 0.7)]
    top = layout.beltline * np.interp(x, [-0.5, -0.45, layout.cabin_front, 0.46, 0.5], top_knots)
    axle_distances = np.minimum(*(np.abs(x - axle) for axle in axles))
    arch_heights = np.sqrt(np.maximum((1.2 * tire_radius) ** 2 - axle_distances**2, 0)) * 1.2
    bottom = np.minimum(tire_radius * _GROUND_CLEARANCE + arch_heights, top - 0.02)
    width_knots = [1, rng.uniform(0.88, 0.98), rng.uniform(0.6, 0.85)]
    half_widths = half_width * np.interp(np.abs(x), [0.36, 0.46, 0.5], width_knots)
    return make_hull(x, bottom, top, half_widths, rng.uniform(4, 9))


def _make_cabin(rng: RandomSampler, layout: CarLayout, half_width: float) -> Mesh:
    """Make the shell of the windows and the roof. A convertible has only the windshield."""
    style, rear, front, beltline, roof = layout
    windshield_length = rng.uniform(0.1, 0.17)
    has_steep_rear = rear < -0.45 or style == "pickup"
    rear_window_length = rng.uniform(0.02, 0.08) if has_steep_rear else rng.uniform(0.12, 0.2)
    middle = (rear + front) / 2 - 0.01
    x = np.array([rear, rear + rear_window_length, middle, front - windshield_length, front])
    heights = np.array([0.02, 0.94, 1, 0.94, 0.02]) * (roof - beltline * 0.95)
    if style == "convertible":
        x = x[3:]
        heights = heights[3:]
    section_y = np.array([0, 0.85, 0.97, 1, 0.97, 0.85, 0])
    section_z = np.array([-1, -0.8, -0.6, 0, 0.6, 0.8, 1])
    y = beltline * 0.95 + heights[:, None] * section_y
    return make_loft(
        stack_coordinates(x[:, None], y, half_width * 0.93 * section_z), closed=False, capped=False
    )


def generate_car_with_interior(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a car whose body is lowered to a floor between the doors.

    Args:
        rng: The random number generator.

    Yields:
        The parts of ``generate_car``.
    """
    body, *other_parts = generate_car(rng)
    x, y, z = body.vertices.T
    is_interior = (x > -rng.uniform(0.15, 0.3)) & (x < 0.22)
    is_interior &= (np.abs(z) < 0.9 * z.max()) & (y > 0.7 * y.max())
    floor = y.min() + rng.uniform(0.01, 0.05)
    yield Mesh(np.stack([x, np.where(is_interior, floor, y), z], 1), body.faces)
    yield from other_parts


def generate_truck(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a bus, a van or a truck.

    Args:
        rng: The random number generator.

    Yields:
        The cab, a truck's cargo box and chassis, and the wheels.
    """
    half_width = rng.uniform(0.11, 0.22)
    tire_radius = rng.uniform(0.04, 0.09)
    roof = half_width * rng.uniform(1.7, 2.6)
    cab_rear = rng.choice((-0.5, rng.uniform(0.1, 0.3)))
    hood_length = rng.choice((0.01, rng.uniform(0.05, 0.16)))
    hood_y = roof * rng.uniform(0.5, 0.65)
    x = [cab_rear, 0.44 - hood_length, 0.485 - hood_length, 0.49, 0.5]
    top = [roof, roof, hood_y, hood_y * 0.95, hood_y * 0.8]
    yield make_hull(x, tire_radius * 0.7, top, half_width, rng.uniform(6, 16))
    if cab_rear > 0:
        bed_y = tire_radius * 1.8
        cargo_y = (bed_y, roof * rng.uniform(0.55, 1.3))
        yield make_box((-0.5, cab_rear - 0.01), cargo_y, (-half_width, half_width))
        yield make_box((-0.48, cab_rear), (tire_radius, bed_y), (-half_width / 2, half_width / 2))
    axles = (rng.uniform(0.28, 0.38), -0.33, -0.33 + 2.2 * tire_radius)
    for axle in axles[: rng.choice((2, 2, 3))]:
        yield make_wheel(tire_radius, 0.04).moved(axle, tire_radius, half_width - 0.02).mirrored()
