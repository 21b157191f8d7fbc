"""Optional training shapes, of kinds that ``VARIED_FAMILIES`` lacks or only approximates."""

from pointmend.structures import Mesh
from pointmend.structures.mesh import join_meshes
from pointmend.synthetic.random_sampler import RandomSampler
from pointmend.synthetic.shapes import bulk_goods, organic
from pointmend.synthetic.shapes.detailed_cars import generate_detailed_car
from pointmend.synthetic.shapes.families import ShapeGenerator

EXTENDED_FAMILIES: dict[str, ShapeGenerator] = {
    "animal": organic.generate_animal,
    "branching": organic.generate_branching_body,
    "detailed-car": generate_detailed_car,
    "figure": organic.generate_figure,
    "heap": bulk_goods.generate_heap,
    "parcel": bulk_goods.generate_parcel,
}
# Users scan these where they lie, so their underside is hardly ever seen.
GROUNDED_FAMILIES = frozenset({"heap", "parcel"})


def generate_extended_shape(family: str, seed: int | str) -> Mesh:
    """Generate a random shape, with y up and facing +x.

    Args:
        family: A key of ``EXTENDED_FAMILIES``.
        seed: The same family and seed always give the same mesh.

    Returns:
        A mesh whose bounding box is centered and has a diagonal of 1.
    """
    rng = RandomSampler(f"extended/{family}/{seed}")
    return join_meshes(EXTENDED_FAMILIES[family](rng)).normalised()
