"""``data=varied``: the procedural shapes and sensors on which the shipped weights were trained."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from pointmend.data.datasets.generated import (
    GeneratedDataModule,
    ProceduralSource,
    list_procedural_shapes,
)
from pointmend.data.source import Drawn
from pointmend.errors import check_integer, check_number
from pointmend.structures import Mesh
from pointmend.synthetic.sensors.extended import GROUND_SENSORS, simulate_extended_capture
from pointmend.synthetic.sensors.scans import simulate_scan
from pointmend.synthetic.shapes.extended import (
    EXTENDED_FAMILIES,
    GROUNDED_FAMILIES,
    generate_extended_shape,
)
from pointmend.synthetic.shapes.varied import VARIED_FAMILIES, generate_varied_shape

# Procedural parts overlap, but many CAD models, and all scanned objects, have no inner faces.
_OUTER_SURFACE_PROBABILITY = 0.35


@lru_cache(maxsize=1)  # one sample requests the same mesh twice: for its scan, and for its target
def _generate_cached_shape(category: str, shape_id: str) -> Mesh:
    """Generate a shape of a varied or an extended family."""
    generate = generate_extended_shape if category in EXTENDED_FAMILIES else generate_varied_shape
    return generate(category, shape_id)


class VariedSource(ProceduralSource):
    """Shapes that are generated on demand, so that even a million need no storage or set-up."""

    def fingerprint(self) -> object:
        return super().fingerprint(), len(self.shapes)  # which counts the extended shapes

    def get_mesh(self, index: int) -> Mesh:
        shape = self.shapes[index]
        return _generate_cached_shape(shape.category, shape.id)

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        return simulate_scan(self.get_mesh(number), self._make_shape_rng(number, view))

    def draw(
        self,
        number: int,
        view: int,
        rng: np.random.Generator,
        count: int | None,
        wanted: Collection[str],
    ) -> Drawn:
        sensor = self._choose_sensor(rng)
        if self.shapes[number].category in GROUNDED_FAMILIES:
            sensor = partial(simulate_extended_capture, sensors=GROUND_SENSORS)
        mesh = self.get_mesh(number)
        return self._draw_with_sensor(mesh, sensor, rng, count, wanted, _OUTER_SURFACE_PROBABILITY)


@dataclass(eq=False, repr=False, kw_only=True)
class VariedDataModule(GeneratedDataModule):
    """``GeneratedDataModule`` with more styles, two more categories and more kinds of scan.

    Besides PCN's camera, scans come from depth sensors and lidars, or are complete shapes with or
    without holes. It also takes the arguments of ``GeneratedDataModule``.

    Args:
        extended_scans: The probability that a training scan is taken from above, behind an
            occluder, without noise, from several views, or complete but for the underside or holes.
        extended_shapes: Number of further training shapes, whatever ``categories`` is: organic
            shapes, heaps, parcels and detailed cars.
    """

    extended_scans: float = 0.0
    extended_shapes: int = 0

    name = "varied"
    available_categories = tuple(VARIED_FAMILIES)
    source_class = VariedSource

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("extended_scans", self.extended_scans, 0, 1)
        check_integer("extended_shapes", self.extended_shapes, 0)

    def source(self, split: str) -> ProceduralSource:
        source = super().source(split)
        if split == "train":
            families = list(EXTENDED_FAMILIES)
            extended = list_procedural_shapes(split, self.extended_shapes, families, self.views)
            source.shapes = [*source.shapes, *extended]
            source.extended_scan_probability = self.extended_scans
        return source
