"""Cars with a closed body, wheel wells and round wheels, from x = -0.5 to 0.5 at the front."""

from collections.abc import Iterator

import numpy as np

from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.cars import CAR_LAYOUTS, CarLayout
from pointmend.synthetic.shapes.primitives import (
    make_box,
    make_loft,
    make_revolution,
    make_tube,
    stack_coordinates,
)

_WHEEL_SIDE_COUNT = 20
_ARCH_SECTION_COUNT = 9
_MIN_FENDER_THICKNESS = 0.015


def _make_spoked_wheel(rng: RandomSampler, radius: float, width: float) -> Mesh:
    """Make a rounded tire, a recessed rim and a hub about the z axis, with spokes facing +z."""
    rim = rng.uniform(0.55, 0.75)
    recess = rng.uniform(0.1, 0.35)
    radii = np.array([rim, 0.93, 1, 1, 0.93, rim, 0.95 * rim, 0.2, 0.16]) * radius
    offsets = np.array([-0.45, -0.5, -0.3, 0.3, 0.5, 0.45, recess, recess, 0.45]) * width
    parts = [make_revolution(radii, offsets, _WHEEL_SIDE_COUNT).turned("x", np.pi / 2)]
    spoke = make_box((0, rim * radius), (-0.07 * radius, 0.07 * radius), (0, 0.42 * width))
    angles = np.linspace(0, 2 * np.pi, rng.choice((0, 5, 5, 6)), endpoint=False)
    return join_meshes([*parts, *(spoke.turned("z", angle) for angle in angles)])


def _make_closed_body(
    rng: RandomSampler,
    layout: CarLayout,
    half_width: float,
    axles: tuple[float, float],
    tire_radius: float,
    well_depth: float,
) -> Mesh:
    """Loft the body and the cabin as one surface, with a well for each wheel."""
    style, rear, front, beltline, roof = layout
    arch_radius = tire_radius * rng.uniform(1.12, 1.3)
    rear_window = rng.uniform(0.02, 0.08) if rear < -0.45 or style == "pickup" else 0.15
    roof_x = [rear, rear + rear_window, front - rng.uniform(0.1, 0.17), front]
    arch_x = arch_radius * np.r_[-1.02, np.cos(np.linspace(0, np.pi, _ARCH_SECTION_COUNT)), 1.02]
    end_x = [-0.5, -0.49, -0.46, 0, 0.46, 0.49, 0.5]
    x = np.unique(np.r_[end_x, roof_x, axles[0] + arch_x, axles[1] + arch_x])

    floor = tire_radius * rng.uniform(0.45, 1) + np.interp(np.abs(x), [0.4, 0.5], [0, 0.025])
    axle_distances = np.abs(x[:, None] - axles).min(1)
    arch = tire_radius + np.sqrt((arch_radius**2 - axle_distances**2).clip(0))
    sill = np.where(axle_distances < 1.01 * arch_radius, np.maximum(arch, floor), floor)
    belt_knots = [rng.uniform(0.8, 0.95), 1, 1, rng.uniform(0.75, 0.95), rng.uniform(0.6, 0.72)]
    belt = beltline * np.interp(x, [-0.5, -0.46, front, 0.46, 0.5], belt_knots)
    belt = np.maximum(belt, sill + _MIN_FENDER_THICKNESS)
    cabin = np.interp(x, roof_x, [0, 1, 1, 0])
    top = belt + 0.008 + cabin * (roof - beltline)
    width_knots = [1, rng.uniform(0.88, 0.97), rng.uniform(0.6, 0.85)]
    side = half_width * np.interp(np.abs(x), [0.38, 0.46, 0.5], width_knots)
    well = side * (1 - well_depth / half_width)
    roof_side = side * (0.86 - cabin * rng.uniform(0.08, 0.2))

    # Half of each cross-section, from the floor's edge to the roof.
    y = np.stack([floor, sill, sill, (sill + belt) / 2, belt, top, top + 0.01], 1)
    z = np.stack([well, well, 0.98 * side, side, 0.95 * side, roof_side, 0.5 * roof_side], 1)
    return make_loft(stack_coordinates(x[:, None], np.c_[y, y[:, ::-1]], np.c_[z, -z[:, ::-1]]))


def generate_detailed_car(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate a car whose wheels stand free in their wells. The front ones may be steered.

    Args:
        rng: The random number generator.

    Yields:
        The body, the mirrors, and each axle with its two wheels.
    """
    layout = rng.choice([layout for layout in CAR_LAYOUTS if layout.style != "convertible"])
    height_scale = rng.uniform(0.9, 1.2)
    layout = layout._replace(
        cabin_front=layout.cabin_front + rng.uniform(-0.04, 0.03),
        beltline=layout.beltline * height_scale,
        roof=layout.roof * height_scale,
    )
    half_width = rng.uniform(0.18, 0.23)
    tire_radius = layout.beltline * rng.uniform(0.31, 0.39)
    tire_width = tire_radius * rng.uniform(0.6, 0.95)
    axles = (-rng.uniform(0.25, 0.32), rng.uniform(0.27, 0.33))
    yield _make_closed_body(rng, layout, half_width, axles, tire_radius, 1.35 * tire_width)
    mirror_x = (layout.cabin_front - 0.07, layout.cabin_front - 0.05)
    mirror_y = (layout.beltline, layout.beltline + 0.025)
    yield make_box(mirror_x, mirror_y, (0.85 * half_width, half_width + 0.03)).mirrored()

    wheel = _make_spoked_wheel(rng, tire_radius, tire_width)
    track = half_width - tire_width * rng.uniform(0.3, 0.6)
    steering_angles = (0, rng.choice((0, 0, 0, rng.uniform(-0.4, 0.4))))
    for axle, angle in zip(axles, steering_angles, strict=True):
        yield make_tube([(axle, tire_radius, -track), (axle, tire_radius, track)], 0.008, 4)
        for sign in (-1, 1):
            yield (
                wheel.scaled((1, 1, sign)).turned("y", angle).moved(axle, tire_radius, sign * track)
            )
