"""The base class of sources that sample their targets and scans from meshes."""

import zlib
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from pointmend.data.source import Drawn, Shape, Source
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.geometry.surfaces import random_scan
from pointmend.structures import Mesh
from pointmend.synthetic.occupancy import MeshOccupancy
from pointmend.synthetic.sensors.depth_frames import simulate_capture
from pointmend.synthetic.sensors.extended import CaptureFunction, simulate_extended_capture

_QUERY_COUNT = 768


def _collect_extras(
    occupancy: MeshOccupancy,
    sensor_extras: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    requested_extras: Collection[str],
) -> dict[str, np.ndarray]:
    """Select the requested sensor extras, and sample occupancy labels if they are requested."""
    extras = {name: values for name, values in sensor_extras.items() if name in requested_extras}
    if "inside" in requested_extras:
        extras["queries"], extras["inside"] = occupancy.sample_queries(_QUERY_COUNT, rng)
    return extras


class MeshSource(Source):
    """A split of meshes. Its scans and targets are seeded by shape, so they never change.

    Args:
        shapes: The shapes of the split.
        point_count: Number of points of each complete cloud.

    Attributes:
        extended_scan_probability: The probability that a random sensor is an extended one.
    """

    extended_scan_probability = 0.0
    extra_kinds = MappingProxyType(
        {"queries": "points", "viewpoint": "points", "support": "points", "inside": "neither"}
    )
    extra_shapes = MappingProxyType(
        {
            "queries": (_QUERY_COUNT, 3),
            "inside": (_QUERY_COUNT,),
            "viewpoint": (1, 3),
            "support": (2, 3),
        }
    )

    def __init__(self, shapes: Sequence[Shape], point_count: int) -> None:
        self.shapes = shapes
        self.point_count = point_count

    @abstractmethod
    def get_mesh(self, index: int) -> Mesh:
        """Return the mesh of one shape.

        Args:
            index: Index into ``shapes``.

        Returns:
            The mesh in the canonical frame.
        """

    def _make_shape_rng(self, index: int, stream: int | str) -> np.random.Generator:
        """Create a generator that depends only on the shape and on ``stream``, such as a view."""
        shape = self.shapes[index]
        return np.random.default_rng(zlib.crc32(f"{shape.category}/{shape.id}/{stream}".encode()))

    def _choose_sensor(self, rng: np.random.Generator) -> CaptureFunction:
        """Choose between the standard and the extended mixture of sensors."""
        # A probability of 0 consumes no random number, so stored runs resume with the same samples.
        probability = self.extended_scan_probability
        is_extended = probability and rng.random() < probability
        return simulate_extended_capture if is_extended else simulate_capture

    def _draw_with_sensor(
        self,
        mesh: Mesh,
        sensor: CaptureFunction,
        rng: np.random.Generator,
        point_count: int | None,
        requested_extras: Collection[str],
        outer_surface_probability: float = 0,
    ) -> Drawn:
        """Draw a training sample with a new scan of ``mesh`` from ``sensor``.

        With ``outer_surface_probability``, the target omits the faces that no view sees.
        """
        point_count = point_count or self.point_count
        scan, sensor_extras = sensor(mesh, rng)
        complete = sample_surface(mesh, point_count, rng)
        occupancy = MeshOccupancy(mesh)
        extras = _collect_extras(occupancy, sensor_extras, rng, requested_extras)
        if outer_surface_probability and rng.random() < outer_surface_probability:
            complete = occupancy.sample_outer_surface(point_count, rng)
        return Drawn(scan, complete, extras)

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        return random_scan(self.get_mesh(number), self._make_shape_rng(number, view))

    def complete(self, number: int) -> np.ndarray:
        rng = self._make_shape_rng(number, "complete")
        return sample_surface(self.get_mesh(number), self.point_count, rng)

    def sample(self, number: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return sample_surface(self.get_mesh(number), count, rng)

    def count_target_points(self, max_count: int | None) -> np.ndarray:
        return np.full(len(self.shapes), max_count or self.point_count)

    def draw(
        self,
        number: int,
        view: int,
        rng: np.random.Generator,
        count: int | None,
        wanted: Collection[str],
    ) -> Drawn:
        drawn = super().draw(number, view, rng, count, wanted)
        if not wanted:
            return drawn
        occupancy = MeshOccupancy(self.get_mesh(number))
        return drawn._replace(extras=_collect_extras(occupancy, {}, rng, wanted))

    def draw_for_evaluation(
        self, index: int, view: int, rng: np.random.Generator, names: Collection[str]
    ) -> Drawn:
        # The extras come with the random sensors and the labels of training.
        return super().draw_for_evaluation(index, view, rng, ())
