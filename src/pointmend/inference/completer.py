"""Completion of scans of any size, in their own frames."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from pointmend.errors import check_choice, check_integer
from pointmend.geometry.frames import UP_AXES
from pointmend.geometry.outliers import DENSE_SCAN_POINT_COUNT, find_false_outliers
from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.blas_threads import limit_blas_threads
from pointmend.inference.conditioning import convert_conditions, predict_conditioned
from pointmend.inference.meshing.surface import Surface, fill_surfaces
from pointmend.inference.prediction import PointShape, fill
from pointmend.inference.preprocess.cleaning import SAMPLE_POINT_COUNT, convert_to_cloud
from pointmend.inference.preprocess.placed_scan import PlacedScan
from pointmend.inference.preprocess.pose import FRAME_CHOICES
from pointmend.inference.repair import OpenMesh, RepairedMesh
from pointmend.inference.result import Completed, Surroundings
from pointmend.inference.scene import CompletedScene, Labels, Segmentation, segment
from pointmend.networks import CompletionNetwork
from pointmend.networks.base import takes_only_points
from pointmend.networks.checkpoint import DEFAULT_MODEL, load_network
from pointmend.structures import Box, Mesh, PointCloud
from pointmend.utils.devices import check_device

MAX_OUTPUT_POINTS = 1_000_000
_BATCH_SIZE = 16
_MIN_SENSOR_DISTANCE = 0.6  # in sizes of the scan; a closer viewpoint is a placeholder


class Marked(NamedTuple):
    """Completed points, and which of them were measured.

    Attributes:
        points: ``(M, 3)``.
        measured: True for a row of the scan and false for a filled point, ``(M,)``.
    """

    points: np.ndarray
    measured: np.ndarray


def check_completion_options(n_points: int | None, frame: str, up: str | None) -> None:
    """Raise ``InputError`` for an invalid option of ``Completer.complete_cloud``.

    Args:
        n_points: The output size, or None.
        frame: The name of a frame.
        up: The name of an axis, ``"auto"`` or None.
    """
    check_choice("frame", frame, FRAME_CHOICES)
    check_choice("up", up or "auto", ("auto", *UP_AXES))
    if n_points is not None:
        check_integer("the number of points", n_points, 1, MAX_OUTPUT_POINTS)


class Completer:
    """A trained network, with the preprocessing and postprocessing that real scans need.

    Args:
        network: It is put in evaluation mode, and runs on its current device.
        conditions: The network's conditions that are no attributes of the scans, by name. Each is
            one sample's value, or a ``Path`` to it. ``category`` may be a name.
    """

    def __init__(
        self, network: CompletionNetwork, conditions: Mapping[str, Any] | None = None
    ) -> None:
        self.network = network.eval()
        self._conditions = convert_conditions(network, conditions or {})

    def complete_cloud(
        self,
        cloud: PointCloud | Mesh | ArrayLike,
        n_points: int | None = None,
        frame: str = "auto",
        up: str | None = "auto",
        keep_scan: bool = True,
        consume: bool = False,
    ) -> PointCloud:
        """Complete a scan of one object. The same input always gives the same output.

        Args:
            cloud: A cloud, or points, ``(N, 3)``, in any units. A mesh is repaired as by
                ``repair_mesh``, and then sampled.
            n_points: The exact output size, for which a large scan is subsampled. None keeps every
                measured point, and fills at a density that matches the scan.
            frame: ``"canonical"`` declares that the scan is already positioned so that its complete
                shape is centered and has a box diagonal of 1. ``"auto"`` estimates that frame. With
                ``"box"``, a network that cannot estimate it sees the scan in its own bounding box.
            up: The up axis, such as ``"z"`` or ``"-y"``. ``"auto"`` takes the cloud's own if it has
                one, and otherwise estimates it.
            keep_scan: False returns only the network's points, which do not form a thin surface.
            consume: Empty ``cloud``, so that a large scan's memory is freed as the result grows.

        Returns:
            The measured points, unchanged and in order, and then the filled ones, in the scan's
            frame: float32 for a float32 scan, and otherwise float64. Every attribute is kept, and
            ``measured`` distinguishes the two kinds. A model with a field adds ``normal`` and
            ``uncertainty``.
        """
        if isinstance(cloud, Mesh):
            check_completion_options(n_points, frame, up)
            if keep_scan:
                return self.repair_mesh(cloud, frame, up).sample_cloud(n_points)
            cloud = OpenMesh(cloud).sample_surface()
        (completed,) = self.complete_many([cloud], n_points, frame, up, keep_scan)
        if consume and isinstance(cloud, PointCloud):
            release_arrays(cloud)
        return completed.cloud()

    def complete(
        self,
        scan: PointCloud | ArrayLike,
        n_points: int | None = None,
        frame: str = "auto",
        up: str | None = "auto",
        keep_scan: bool = True,
    ) -> np.ndarray:
        """Complete a scan of one object, and return only the coordinates.

        Args:
            scan: A cloud, or points, ``(N, 3)``, in any units.
            n_points: As for ``complete_cloud``.
            frame: As for ``complete_cloud``.
            up: As for ``complete_cloud``.
            keep_scan: As for ``complete_cloud``.

        Returns:
            The points of ``complete_cloud``, ``(M, 3)``.
        """
        return self.complete_cloud(scan, n_points, frame, up, keep_scan).points

    def complete_marked(
        self,
        scan: PointCloud | ArrayLike,
        n_points: int | None = None,
        frame: str = "auto",
        up: str | None = "auto",
        keep_scan: bool = True,
    ) -> Marked:
        """Complete a scan of one object, and mark the measured points.

        Args:
            scan: A cloud, or points, ``(N, 3)``, in any units.
            n_points: As for ``complete_cloud``.
            frame: As for ``complete_cloud``.
            up: As for ``complete_cloud``.
            keep_scan: As for ``complete_cloud``.

        Returns:
            The points of ``complete_cloud``, ``(M, 3)``, and its attribute ``measured``, ``(M,)``.
        """
        cloud = self.complete_cloud(scan, n_points, frame, up, keep_scan)
        return Marked(cloud.points, cloud.attributes["measured"])

    def complete_mesh(
        self, cloud: PointCloud | Mesh | ArrayLike, frame: str = "auto", up: str | None = "auto"
    ) -> Mesh:
        """Complete a scan of one object to a watertight mesh whose faces wind outward.

        Args:
            cloud: A cloud, or points, ``(N, 3)``, in any units. A mesh keeps its own triangles:
                see ``repair_mesh``.
            frame: As for ``complete_cloud``.
            up: As for ``complete_cloud``.

        Returns:
            The mesh in the scan's frame, with the vertex attributes ``uncertainty``, and ``color``
            if the scan has it.
        """
        if isinstance(cloud, Mesh):
            return self.repair_mesh(cloud, frame, up).mesh
        (completed,) = self.complete_many([cloud], None, frame, up)
        return completed.mesh().declare_up_axis(up)

    def repair_mesh(
        self, mesh: Mesh | OpenMesh, frame: str = "auto", up: str | None = "auto"
    ) -> RepairedMesh:
        """Close the holes of a mesh, and keep its triangles, attributes and appearance.

        Args:
            mesh: A mesh with faces, as from ``io.read_mesh``.
            frame: As for ``complete_cloud``. The network runs only for large holes.
            up: As for ``complete_cloud``.

        Returns:
            The repaired mesh, its volume, and the counts of closed and remaining holes.
        """
        check_completion_options(None, frame, up)

        def predict_mesh(cloud: PointCloud) -> Mesh | None:
            (completed,) = self.complete_many([cloud], None, frame, up)
            return None if completed.surface is None else completed.mesh()

        open_mesh = mesh if isinstance(mesh, OpenMesh) else OpenMesh(mesh)
        repaired = open_mesh.close_holes(predict_mesh)
        return replace(repaired, mesh=repaired.mesh.declare_up_axis(up))

    def complete_scene(
        self,
        cloud: PointCloud | ArrayLike,
        frame: str = "auto",
        up: str | None = "auto",
        labels: Labels = "auto",
        boxes: Sequence[Box] | None = None,
    ) -> PointCloud:
        """Find and complete the objects in a depth frame, a room or a lidar scan.

        Args:
            cloud: A cloud, or points, ``(N, 3)``, in any units.
            frame: ``"auto"`` or ``"box"``, as for ``complete_cloud``, for each object.
            up: As for ``segment``.
            labels: As for ``segment``.
            boxes: As for ``segment``.

        Returns:
            A cloud as from ``complete_cloud``, with the attribute ``object``: the number of each
            point's completed object, from 1, or 0 for the rest of the scene.
        """
        return self.complete_objects(segment(cloud, up, labels, boxes), frame).cloud()

    @limit_blas_threads()
    def complete_objects(
        self, segmentation: Segmentation, frame: str = "auto", fine: bool = False
    ) -> CompletedScene:
        """Complete the objects of a segmented scene.

        Args:
            segmentation: The result of ``segment``.
            frame: ``"auto"`` or ``"box"``, as for ``complete_cloud``, for each object.
            fine: Mesh each at the resolution of a single object, which takes about three times as
                long.

        Returns:
            The scene, from which a cloud, meshes or measurements can be taken.
        """
        return CompletedScene(segmentation, self.complete_many, frame, fine)

    @limit_blas_threads()
    def complete_many(
        self,
        clouds: Sequence[PointCloud | ArrayLike],
        n_points: int | None = None,
        frame: str = "auto",
        up: str | None = "auto",
        keep_scan: bool = True,
        surroundings: Sequence[Surroundings] | None = None,
    ) -> list[Completed]:
        """Complete several scans of one object each, and run the network in batches.

        Args:
            clouds: Each a cloud, or points, ``(N, 3)``, in any units.
            n_points: As for ``complete_cloud``.
            frame: As for ``complete_cloud``.
            up: As for ``complete_cloud``.
            keep_scan: As for ``complete_cloud``.
            surroundings: What is known about the space around each object.

        Returns:
            One result for each scan, from which a cloud or a mesh can be taken.
        """
        check_completion_options(n_points, frame, up)
        scans = [self._preprocess_scan(cloud, n_points, frame, up) for cloud in clouds]
        contexts = surroundings or [Surroundings()] * len(scans)
        shapes: dict[int, PointShape | Surface] = {}

        def predict_shapes(indices: Sequence[int]) -> None:
            for batch in batched(indices, _BATCH_SIZE):
                batch_shapes = self._predict_batch(
                    [scans[index] for index in batch],
                    [contexts[index] for index in batch],
                    n_points,
                    is_canonical=frame == "canonical",
                    keep_scan=keep_scan,
                )
                shapes.update(zip(batch, batch_shapes, strict=True))

        predict_shapes(range(len(scans)))
        # Outliers that lie on the completed shape belong to it, so those scans are completed again.
        restored_indices = []
        for index, scan in enumerate(scans):
            shape_points = subsample_evenly(shapes[index].points, SAMPLE_POINT_COUNT)
            is_false_outlier = find_false_outliers(scan.outliers, scan.core, shape_points)
            if is_false_outlier.any():
                scans[index] = scan.restore_outliers(is_false_outlier)
                restored_indices.append(index)
        predict_shapes(restored_indices)
        return [
            Completed(scan, shapes[index], n_points, keep_scan) for index, scan in enumerate(scans)
        ]

    @cached_property
    def _locator(self) -> CompletionNetwork | None:
        """The shipped network, as the pose estimator of a network with ``fixed_frame``."""
        if not self.network.fixed_frame:
            return None
        device = next(self.network.parameters(), torch.empty(0)).device
        return load_network(DEFAULT_MODEL).to(device)

    def _preprocess_scan(
        self, cloud: PointCloud | ArrayLike, n_points: int | None, frame: str, up: str | None
    ) -> PlacedScan:
        """Clean and place a scan, with samples large enough for the network and the output."""
        core_points = max(DENSE_SCAN_POINT_COUNT, 2 * self.network.input_points)
        return PlacedScan.from_cloud(
            convert_to_cloud(cloud),
            sample_points=max(SAMPLE_POINT_COUNT, core_points, 2 * (n_points or 0)),
            core_points=core_points,
            frame=frame,
            up=None if up == "auto" else up,
            network=self.network,
            locator=None if frame == "canonical" else self._locator,
        )

    def _predict_batch(
        self,
        scans: Sequence[PlacedScan],
        surroundings: Sequence[Surroundings],
        n_points: int | None,
        is_canonical: bool,
        keep_scan: bool,
    ) -> Sequence[PointShape | Surface]:
        """Predict surfaces, or points if the network has no field or only they are requested."""
        if not takes_only_points(self.network):
            return [
                predict_conditioned(self.network, scan, self._conditions, n_points, is_canonical)
                for scan in scans
            ]
        if keep_scan or n_points is None:
            surfaces = self._predict_surfaces(scans, surroundings, is_canonical)
            if surfaces is not None:
                return surfaces
        cores = [scan.core for scan in scans]
        predictions = fill(self.network, cores, n_points, is_canonical)
        return [
            PointShape(points, self.network, core, is_canonical)
            for points, core in zip(predictions, cores, strict=True)
        ]

    def _predict_surfaces(
        self, scans: Sequence[PlacedScan], surroundings: Sequence[Surroundings], is_canonical: bool
    ) -> list[Surface] | None:
        """Predict a surface for each scan, constrained by its surroundings, if there is a field."""
        pairs = list(zip(scans, surroundings, strict=True))
        supports = np.stack([scan.enter_optional(context.support, 2) for scan, context in pairs])
        viewpoints = np.stack([scan.enter_optional(scan.cloud.viewpoint, 1) for scan in scans])
        viewpoints[np.linalg.norm(viewpoints, axis=2) < _MIN_SENSOR_DISTANCE] = np.nan
        cores = [scan.core for scan in scans]
        samples = [scan.sample for scan in scans]
        surfaces = fill_surfaces(self.network, cores, samples, is_canonical, viewpoints, supports)
        if surfaces is None:
            return None
        for surface, (scan, context) in zip(surfaces, pairs, strict=True):
            surface.up_directions = scan.up_directions
            if context.clearance is not None:
                surface.clearance = partial(_compute_placed_clearance, scan, context.clearance)
        return surfaces


def release_arrays(cloud: PointCloud) -> None:
    """Empty a cloud, so that a ``Completed`` holds the only references to its arrays.

    Args:
        cloud: A cloud that was passed to ``Completer.complete_many``.
    """
    cloud.points = np.empty((0, 3))
    cloud.attributes = {}


def _compute_placed_clearance(
    scan: PlacedScan, clearance: Callable[[np.ndarray], np.ndarray], points: np.ndarray
) -> np.ndarray:
    """Evaluate ``clearance``, which uses the scan's coordinates, in the network's frame."""
    return clearance(scan.leave(points)) / scan.placement.size


def load(
    path: str | os.PathLike[str] = DEFAULT_MODEL,
    device: str | torch.device = "cpu",
    conditions: Mapping[str, Any] | None = None,
) -> Completer:
    """Load a model for completing scans. No code from the file is run.

    Args:
        path: A checkpoint, an exported model, ``"hf://OWNER/NAME"`` on the Hugging Face Hub, or
            ``"default"`` for the weights in this package.
        device: Where the network runs.
        conditions: As for ``Completer``.

    Returns:
        The completer.

    Raises:
        InputError: If the file cannot be read, or the device is unavailable.
    """
    check_device(device)
    return Completer(load_network(path).to(device), conditions)
