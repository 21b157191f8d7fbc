"""Airplanes, from x = -0.5 at the tail to 0.5 at the nose."""

from collections.abc import Iterator

import numpy as np

from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.primitives import (
    Interval,
    make_box,
    make_hull,
    make_rounded_box,
    make_tube,
    make_wheel,
    make_wing,
)


def generate_airplane(rng: RandomSampler) -> Iterator[Mesh]:
    """Generate an airliner, a fighter or a propeller plane.

    Args:
        rng: The random number generator.

    Yields:
        The fuselage, the wings, the tail, and a canopy, a propeller, engines or landing gear.
    """
    style = rng.choice(("airliner", "airliner", "fighter", "propeller"))
    is_fighter = style == "fighter"
    has_propeller = style == "propeller"
    radius = rng.uniform(0.05, 0.08) if has_propeller else rng.uniform(0.036, 0.06)
    yield _make_fuselage(rng, radius, is_fighter, has_propeller)

    planforms = {
        "airliner": (rng.uniform(0.4, 0.55), rng.uniform(0.16, 0.26), rng.uniform(0.35, 0.7)),
        "fighter": (rng.uniform(0.27, 0.4), rng.uniform(0.3, 0.55), rng.uniform(0.7, 1.3)),
        "propeller": (rng.uniform(0.52, 0.72), rng.uniform(0.15, 0.24), rng.uniform(0, 0.12)),
    }
    span, chord, sweep = planforms[style]
    wing_x = rng.uniform(0.2, 0.3) if has_propeller else rng.uniform(0.08, 0.2)
    wing_y = radius * rng.choice((-0.5, -0.5, 0, 0.8))
    dihedral = rng.uniform(0, 0.12) * (not is_fighter)
    tip_chord = chord * (rng.uniform(0.5, 1) if has_propeller else rng.uniform(0.12, 0.3))
    thickness = 0.04 if is_fighter else 0.1
    wings = make_wing((wing_x, wing_y, 0), span, (chord, tip_chord), sweep, dihedral, thickness)
    wings = wings.mirrored()
    yield wings
    tail_sweep = rng.uniform(0.2, 0.5) + sweep / 2
    yield from _generate_tail(
        rng, radius, tail_sweep, is_twin=is_fighter and rng.sample_bernoulli(0.5)
    )

    if style != "airliner":  # a canopy
        front = rng.uniform(0.12, 0.3)
        yield make_rounded_box(
            (front - 0.2, front), (0, radius * 1.6), (-radius * 0.6, radius * 0.6), 2
        )
    if has_propeller:
        blade = make_box((0.49, 0.5), (0, rng.uniform(0.1, 0.15)), (-0.01, 0.01))
        for angle in np.linspace(0, 2 * np.pi, rng.randint(3, 5))[1:]:
            yield blade.turned("x", angle)
        if rng.sample_bernoulli(0.25):  # a biplane
            yield wings.moved(0.03, -np.sign(wing_y or -1) * radius * 2.4)

    engine_radius = rng.uniform(0.018, 0.03)
    engine_positions = rng.choice(((0.35,), (0.35,), (0.32, 0.6), ()))  # fractions of the span
    pod_size = (0.22, engine_radius / 2) if is_fighter else (0.13, engine_radius)
    for position in engine_positions:
        z = span * position
        pod = _make_pod(wing_x - z * sweep + 0.07, *pod_size)
        yield pod.moved(0, wing_y + z * dihedral - engine_radius * 1.1, z).mirrored()
    if style == "airliner" and not engine_positions:  # engines at the tail
        pod = _make_pod(-0.18, 0.14, engine_radius)
        yield pod.moved(0, radius / 2, radius + engine_radius).mirrored()

    if rng.sample_bernoulli(0.4):
        axle_y = -radius - rng.uniform(0.03, 0.06)
        yield _make_landing_gear(0.36, (axle_y, wing_y), 0)
        yield _make_landing_gear(
            wing_x - chord * 0.7, (axle_y, wing_y), rng.uniform(0.06, 0.12)
        ).mirrored()


def _make_fuselage(
    rng: RandomSampler, radius: float, is_fighter: bool, has_propeller: bool
) -> Mesh:
    """Make a body with a rounded nose and a tapered tail."""
    x = np.array([-0.5, -0.42, -0.3, -0.15, 0.1, 0.28, 0.37, 0.44, 0.48, 0.5])
    nose_length = rng.uniform(0.25, 0.4) if is_fighter else rng.uniform(0.08, 0.18)
    from_tip = np.clip((0.502 - x) / nose_length, 0, 1)
    radii = (from_tip * (2 - from_tip)) ** (0.9 if is_fighter else 0.55)
    taper_start = rng.uniform(-0.25, 0 if has_propeller else -0.1)
    radii *= radius * np.interp(x, [-0.5, taper_start], [0.6 if is_fighter else 0.2, 1])
    tail_lift = 0 if is_fighter else rng.uniform(0.3, 0.9)
    center_y = (radius - radii) * np.where(x < 0, tail_lift, -0.3)
    width_factor = rng.uniform(1, 1.7) if is_fighter else 1
    return make_hull(x, center_y - radii, center_y + radii, radii * width_factor)


def _generate_tail(
    rng: RandomSampler, radius: float, sweep: float, is_twin: bool
) -> Iterator[Mesh]:
    """Generate one or two fins, and usually a horizontal stabilizer."""
    chord = rng.uniform(0.11, 0.2)
    height = rng.uniform(0.1, 0.19)
    fin = make_wing(
        (chord - 0.48, 0, 0), height, (chord, chord * rng.uniform(0.3, 0.6)), sweep, 0, 0.08
    )
    cant = rng.uniform(0, 0.45) * is_twin
    fin = fin.turned("x", -np.pi / 2 + cant).moved(0, radius / 2, is_twin * radius * 1.3)
    yield fin.mirrored() if is_twin else fin
    if rng.sample_bernoulli(0.9):
        elevation = rng.choice(
            (0, 0, 0, 0 if is_twin else height)
        )  # at the fin's top, it is a T-tail
        root = (chord * 0.8 - 0.48 - elevation * sweep, radius / 2 + elevation, 0)
        chords = (chord * 0.7, chord * 0.3)
        yield make_wing(root, rng.uniform(0.12, 0.22), chords, sweep * 0.8, 0.05, 0.08).mirrored()


def _make_pod(front: float, length: float, radius: float) -> Mesh:
    """Make an engine or a tank along x that ends at ``front``."""
    radii = radius * np.array([0.4, 0.85, 1, 0.85])
    return make_hull(front - length * np.array([1, 0.7, 0.25, 0]), -radii, radii, radii)


def _make_landing_gear(x: float, y_range: Interval, z: float) -> Mesh:
    """Make a vertical strut with a wheel at its lower end."""
    bottom, top = y_range
    strut = make_tube([(x, top, z), (x, bottom, z)], 0.004, 4)
    return join_meshes([strut, make_wheel(0.016, 0.014).moved(x, bottom, z)])
