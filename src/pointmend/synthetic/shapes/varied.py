"""A much wider distribution than the eight families: more generators, and random deformations."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes import cars, furniture, objects, vessels
from pointmend.synthetic.shapes.families import FAMILIES, ShapeGenerator

# The generators of each family, with their relative frequencies.
VARIED_FAMILIES: dict[str, dict[ShapeGenerator, int]] = {
    "airplane": {FAMILIES["airplane"]: 1},
    "cabinet": {FAMILIES["cabinet"]: 1, furniture.generate_board_cabinet: 2},
    "car": {FAMILIES["car"]: 2, cars.generate_car_with_interior: 4, cars.generate_truck: 1},
    "chair": {
        FAMILIES["chair"]: 3,
        furniture.generate_armchair: 1,
        furniture.generate_tub_chair: 1,
        furniture.generate_sheet_chair: 1,
    },
    "lamp": {FAMILIES["lamp"]: 1, objects.generate_stacked_lamp: 1},
    "sofa": {FAMILIES["sofa"]: 3, furniture.generate_block_sofa: 4, furniture.generate_bench: 1},
    "table": {
        FAMILIES["table"]: 2,
        furniture.generate_frame_table: 2,
        furniture.generate_solid_table: 1,
    },
    "vessel": {FAMILIES["vessel"]: 3, vessels.generate_vessel_with_inner_deck: 1},
    "household": {
        objects.generate_container: 2,
        furniture.generate_bed: 1,
        objects.generate_extrusion: 1,
    },
    "free-form": {
        objects.generate_assembly: 3,
        objects.generate_blob: 1,
        objects.generate_creature: 1,
    },
}
_VEHICLES = ("airplane", "car", "vessel")
_VEHICLE_DEFORMATION = 0.6
_KEEP_PART_PROBABILITY = 0.96
_DEFORMATION_TERM_PROBABILITY = 0.2
_LOG_STRETCH_SIGMA = 0.14


def generate_varied_shape(family: str, seed: int | str) -> Mesh:
    """Generate a random shape with missing or extra parts and a random deformation.

    Args:
        family: A key of ``VARIED_FAMILIES``.
        seed: The same family and seed always give the same mesh.

    Returns:
        A mesh whose bounding box is centered and has a diagonal of 1.
    """
    rng = RandomSampler(f"varied/{family}/{seed}")
    generate_parts = rng.choice(list(Counter(VARIED_FAMILIES[family]).elements()))
    parts = _drop_and_add_parts(rng, list(generate_parts(rng)))
    mesh = _to_column_major(join_meshes(parts)).normalised()
    is_vehicle = family in _VEHICLES
    mesh = deform_mesh(rng, mesh, _VEHICLE_DEFORMATION if is_vehicle else 1)
    # Datasets disagree on where the front of a lamp or a table is.
    rotation_probability = 0.04 if family in ("chair", "sofa") else 0.15
    if not is_vehicle and rng.sample_bernoulli(rotation_probability):
        mesh = mesh.turned("y", rng.randint(1, 3) * np.pi / 2)
    return mesh.scaled((1, 1, rng.choice((-1, 1)))).normalised()


def _to_column_major(mesh: Mesh) -> Mesh:
    """Store the vertices by coordinate, which makes bounds and scaling several times faster."""
    return Mesh(np.asfortranarray(mesh.vertices), mesh.faces)


def _drop_and_add_parts(rng: RandomSampler, parts: list[Mesh]) -> Iterator[Mesh]:
    """Drop random parts other than the first, and attach up to four small primitives."""
    yield parts[0]
    yield from (part for part in parts[1:] if rng.sample_bernoulli(_KEEP_PART_PROBABILITY))
    primitive_count = rng.choice((0, 0, 0, 1, 2, 4))
    if not primitive_count:
        return
    vertices = np.concatenate([part.vertices for part in parts])
    diagonal = float(np.linalg.norm(np.ptp(vertices, axis=0)))
    for _ in range(primitive_count):
        primitive = objects.make_random_primitive(rng, diagonal * rng.uniform(0.04, 0.2))
        primitive = primitive.moved(*rng.choice(vertices))
        yield primitive.mirrored() if rng.sample_bernoulli(0.75) else primitive


def deform_mesh(rng: RandomSampler, mesh: Mesh, strength: float) -> Mesh:
    """Stretch, taper, shear and bend a mesh at random, preserving its symmetry in z.

    Args:
        rng: The random number generator.
        mesh: A normalized mesh with y up.
        strength: Scales all deformations. 0 changes nothing.

    Returns:
        The deformed mesh, which is no longer normalized.
    """

    def sample_coefficient(limit: float) -> float:
        if not rng.sample_bernoulli(_DEFORMATION_TERM_PROBABILITY):
            return 0
        return rng.uniform(-limit, limit) * strength

    x, y, z = _to_column_major(mesh).vertices.T
    taper = sample_coefficient(0.7)
    new_x = x * (1 + taper * y) + sample_coefficient(0.2) * y + sample_coefficient(0.5) * z**2
    new_y = y + sample_coefficient(0.9) * y * np.abs(y) + sample_coefficient(0.3) * y**2
    new_z = z * (1 + taper * y + sample_coefficient(0.5) * x)
    stretch = [np.exp(rng.gauss(0, _LOG_STRETCH_SIGMA) * strength) for _ in range(3)]
    return Mesh(np.array([new_x, new_y, new_z]).T * stretch, mesh.faces)
