"""The eight shape families that correspond to the categories of the PCN dataset."""

from collections.abc import Callable, Iterator

from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes.airplanes import generate_airplane
from pointmend.synthetic.shapes.cars import generate_car
from pointmend.synthetic.shapes.lamps import generate_lamp
from pointmend.synthetic.shapes.seats import generate_chair, generate_sofa
from pointmend.synthetic.shapes.tables import generate_cabinet, generate_table
from pointmend.synthetic.shapes.vessels import generate_vessel

ShapeGenerator = Callable[[RandomSampler], Iterator[Mesh]]

FAMILIES: dict[str, ShapeGenerator] = {
    "airplane": generate_airplane,
    "cabinet": generate_cabinet,
    "car": generate_car,
    "chair": generate_chair,
    "lamp": generate_lamp,
    "sofa": generate_sofa,
    "table": generate_table,
    "vessel": generate_vessel,
}


def generate_shape(family: str, seed: int | str) -> Mesh:
    """Generate a random shape, with y up and facing +x.

    Args:
        family: A key of ``FAMILIES``, such as ``"chair"``.
        seed: The same family and seed always give the same mesh.

    Returns:
        A mesh whose bounding box is centered and has a diagonal of 1.
    """
    rng = RandomSampler(f"{family}/{seed}")
    return join_meshes(FAMILIES[family](rng)).normalised()
