"""A completed scan, from which the output cloud or mesh is assembled."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointmend.errors import InputError
from pointmend.inference.blas_threads import limit_blas_threads
from pointmend.inference.meshing.surface import Surface
from pointmend.inference.postprocess.attributes import (
    append_filled_points,
    compute_filled_attributes,
    resolve_attribute_conflict,
)
from pointmend.inference.postprocess.merging import (
    MAX_FILLED_POINTS,
    estimate_point_count,
    merge,
    merge_to_size,
)
from pointmend.inference.prediction import PointShape
from pointmend.inference.preprocess.placed_scan import PlacedScan
from pointmend.inference.volume import VolumeEstimate
from pointmend.inference.volume_range import compute_volume_range
from pointmend.structures import Mesh, PointCloud
from pointmend.structures.mesh import MeshMetadata

_MAX_POINT_COUNT_FOR_NORMALS = 1_000_000  # added normals would double the size of a large file
_MAX_SHAPE_RADIUS = 0.6  # an outlier farther from the center replaces no filled point


class Surroundings(NamedTuple):
    """What is known about the space around an object, in its scan's coordinates.

    Attributes:
        support: A point of the supporting plane and a point straight above it, ``(2, 3)``.
        clearance: Maps points, ``(Q, 3)``, to their signed distances, ``(Q,)``, from the space that
            the object cannot occupy, which are negative in it. It constrains only a ``Surface``.
    """

    support: np.ndarray | None = None
    clearance: Callable[[np.ndarray], np.ndarray] | None = None


class Completed:
    """The result of ``Completer.complete_many`` for one scan. Outputs are in the scan's frame.

    Args:
        scan: The preprocessed scan.
        shape: The complete shape, in the network's frame.
        n_points: As for ``Completer.complete_cloud``.
        keep_scan: As for ``Completer.complete_cloud``.

    Attributes:
        surface: ``shape``, or None if the network gives only points.
    """

    def __init__(
        self, scan: PlacedScan, shape: PointShape | Surface, n_points: int | None, keep_scan: bool
    ) -> None:
        self.scan = scan
        self.shape = shape
        self.surface = None if isinstance(shape, PointShape) else shape
        self._n_points = n_points
        self._keep_scan = keep_scan

    @property
    def up(self) -> str:
        """The scan's up axis, as given or as estimated."""
        return self.scan.up

    @limit_blas_threads()
    def additions(self) -> tuple[np.ndarray, PointCloud]:
        """Select the points of the output.

        Returns:
            The rows of the scan to keep, as a mask or as indices, and the filled points. Those have
            each attribute of the scan, and on a surface also ``normal`` and ``uncertainty``.
        """
        scan = self.scan
        if not self._keep_scan:
            kept = np.empty(0, int)
            filled = self.shape.points
        elif self._n_points is None:
            kept = scan.rows.kept
            filled = self._select_filled_points()
        else:
            shape_points = self.shape.draw(self._n_points)
            sample_indices, filled = merge_to_size(scan.sample, scan.core, shape_points)
            kept = scan.rows.sample[sample_indices]
        return kept, PointCloud(scan.leave(filled), self._compute_attributes(filled))

    @limit_blas_threads()
    def cloud(self) -> PointCloud:
        """Concatenate the scan and its ``additions``. Call it once: it consumes the scan's arrays.

        Returns:
            The cloud that ``Completer.complete_cloud`` describes.
        """
        kept, filled = self.additions()
        cloud = self.scan.cloud
        if self.surface is not None and self._keep_scan:
            cloud.attributes = resolve_attribute_conflict(cloud.attributes, "uncertainty")
            if "normal" not in cloud.attributes:
                if (self._n_points or len(cloud)) > _MAX_POINT_COUNT_FOR_NORMALS:
                    del filled.attributes["normal"]
                else:
                    normals = np.zeros((len(cloud), 3), np.float32)
                    kept_points = self.scan.enter(cloud.points[kept])
                    normals[kept] = self._compute_normals(self.surface, kept_points)
                    cloud.attributes["normal"] = normals
        return append_filled_points(cloud, kept, filled)

    @limit_blas_threads()
    def mesh(self) -> Mesh:
        """Extract the complete shape as a watertight mesh whose faces wind outward.

        Returns:
            The mesh, with the vertex attributes ``uncertainty``, and ``color`` if the scan has it.

        Raises:
            InputError: If the network has no occupancy field.
        """
        surface = self._require_surface()
        scan = self.scan
        vertices, faces = surface.mesh
        attributes = {"uncertainty": surface.uncertainty(vertices) * scan.placement.size}
        if "color" in scan.cloud.attributes:
            colors = {"color": scan.cloud.attributes["color"][scan.rows.sample]}
            rotation = scan.placement.rotation
            attributes |= compute_filled_attributes(colors, scan.sample, vertices, rotation)
        dtype = np.float32 if scan.cloud.points.dtype == np.float32 else np.float64
        mesh = Mesh(scan.leave(vertices).astype(dtype), faces).with_attributes(attributes)
        return mesh.with_metadata(MeshMetadata.from_cloud(scan.cloud))

    @limit_blas_threads()
    def estimate_volume(self) -> VolumeEstimate:
        """Measure the volume of ``mesh``, and estimate the range of the true volume.

        Returns:
            The estimate, in the scan's units, or in cubic meters for a scan in degrees.

        Raises:
            InputError: If the network has no occupancy field.
        """
        scan = self.scan
        evidence = self._require_surface().summarize_evidence()
        lower, upper = compute_volume_range(evidence)
        scale = float(scan.placement.size) ** 3
        return VolumeEstimate(
            value=scale * evidence.volume,
            lower=scale * lower,
            upper=scale * upper,
            measured_fraction=evidence.measured_area / evidence.area,
            unit=scan.cloud.unit if scan.metric_frame is None else "m",
        )

    def _require_surface(self) -> Surface:
        """Return ``surface``, or raise ``InputError`` if there is none."""
        if self.surface is None:
            raise InputError(
                "this model gives only points; a mesh needs one with a field, such as the default"
            )
        return self.surface

    def _select_filled_points(self) -> np.ndarray:
        """Return filled points, ``(M, 3)``, in the network's frame, at the scan's density."""
        scan = self.scan
        is_distant = np.linalg.norm(scan.outliers, axis=1) > _MAX_SHAPE_RADIUS
        scan_point_count = scan.rows.distinct - int(is_distant.sum())
        if scan_point_count >= MAX_FILLED_POINTS:
            shape_points = self.shape.draw(MAX_FILLED_POINTS, exact=False)
        else:
            shape_points = self.shape.draw()
            required_count = estimate_point_count(scan_point_count, scan.sample, shape_points)
            if required_count > len(shape_points):
                shape_points = self.shape.draw(required_count, exact=False)
        return merge(scan_point_count, scan.sample, scan.core, shape_points)

    def _compute_attributes(self, filled: np.ndarray) -> dict[str, np.ndarray]:
        """Compute the attributes of ``filled``, ``(M, 3)``, which is in the network's frame."""
        scan = self.scan
        surface = self.surface
        rotation = scan.placement.rotation
        core_attributes = {
            name: values[scan.rows.core] for name, values in scan.cloud.attributes.items()
        }
        if surface is None or not self._keep_scan:
            return compute_filled_attributes(core_attributes, scan.core, filled, rotation)
        core_attributes = resolve_attribute_conflict(core_attributes, "uncertainty")
        attributes = compute_filled_attributes(
            core_attributes, scan.core, filled, rotation, surface.normals
        )
        if "normal" not in attributes:
            attributes["normal"] = self._compute_normals(surface, filled)
        bounds = surface.uncertainty(filled) * scan.placement.size
        attributes["uncertainty"] = bounds.astype(attributes.get("uncertainty", bounds).dtype)
        return attributes

    def _compute_normals(self, surface: Surface, points: np.ndarray) -> np.ndarray:
        """Return normals in the scan's frame, ``(N, 3)``, at ``points`` in the network's frame."""
        return surface.normals(points) @ self.scan.placement.rotation.T.astype(np.float32)
