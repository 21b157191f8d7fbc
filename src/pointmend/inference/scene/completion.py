"""Completing every object of a segmented scene, within the space that the scene leaves free."""

import re
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from pointmend.errors import check_choice
from pointmend.geometry.boxes import fit_box
from pointmend.geometry.resampling import subsample_evenly
from pointmend.inference.blas_threads import limit_blas_threads
from pointmend.inference.meshing.obstacles import Obstacles
from pointmend.inference.meshing.surface import Surface
from pointmend.inference.postprocess.attributes import (
    append_filled_points,
    rename_original_attribute,
    resolve_attribute_conflict,
)
from pointmend.inference.postprocess.merging import merge
from pointmend.inference.result import Completed, Surroundings
from pointmend.inference.scene.context import SceneContext
from pointmend.inference.scene.free_space import FreeSpace
from pointmend.inference.scene.segmentation import SceneObject, Segmentation
from pointmend.structures import Mesh, PointCloud, Similarity

_MAX_INPUT_POINTS = 8192
_SHAPE_POINTS_PER_MEASURED_POINT = 6
_SHAPE_POINT_RANGE = (4096, 16384)  # on the complete shape of one object
_MAX_HULL_POINTS = 4096
_GRID_COARSENING = 2.2  # relative to the grid of a single object
_MAX_NAME_LENGTH = 60


class Measures(NamedTuple):
    """The dimensions of a completed object, in the scan's frame and units.

    For a scan in degrees, the center is in degrees too, and all else is in meters.

    Attributes:
        centre: Center of its upright bounding box, ``(3,)``.
        size: Length, width and height of that box, ``(3,)``.
        axes: The direction of each of those as a row, ``(3, 3)``.
        volume: Volume of its mesh, or of its convex hull if the model has no field.
        measured: Number of measured points.
        filled: Number of filled points.
    """

    centre: np.ndarray
    size: np.ndarray
    axes: np.ndarray
    volume: float
    measured: int
    filled: int


class CompletedObject(Completed):
    """The completion of one object of a scene, restricted to its free space.

    Args:
        completed: The unrestricted completion of the cloud from ``_build_network_scan``.
        context: The scene.
        scene_object: The object.
        free_space: The space that the object may occupy.
        fine: Whether a surface keeps the full grid resolution.
        predecessors: The objects that are already complete. A surface stays out of theirs.
    """

    def __init__(
        self,
        completed: Completed,
        context: SceneContext,
        scene_object: SceneObject,
        free_space: FreeSpace,
        fine: bool,
        predecessors: Sequence["CompletedObject"],
    ) -> None:
        indices = subsample_evenly(scene_object.indices, _MAX_INPUT_POINTS)
        attributes = {name: values[indices] for name, values in context.cloud.attributes.items()}
        scan = copy(completed.scan)
        scan.cloud = replace(
            context.cloud, points=context.cloud.points[indices], attributes=attributes
        )
        scan.placement = _get_input_frame(context, scene_object).then(scan.placement)
        scan.metric_frame = context.projection
        shape = completed.shape
        super().__init__(scan, shape, None, True)

        self.scene_object = scene_object
        self._context = context
        self._free_space = free_space
        self._network_to_scene = scan.placement.undone().then(context.frame)
        point_count = _SHAPE_POINTS_PER_MEASURED_POINT * len(scene_object.indices)
        self._shape_point_count = int(np.clip(point_count, *_SHAPE_POINT_RANGE))
        if isinstance(shape, Surface):
            shape.obstacles = self._collect_obstacles(predecessors)
            self._restrict_surface(shape, fine)
        else:
            points = subsample_evenly(shape.points, self._shape_point_count)
            shape.points = self._snap_to_support(points)

    @cached_property
    def _bounding_box(self) -> np.ndarray:
        """The lower and the upper corner of the mesh in the scene frame, ``(2, 3)``."""
        vertices = self._network_to_scene.enter(self._require_surface().mesh.vertices)
        return np.stack([vertices.min(0), vertices.max(0)])

    def _collect_obstacles(self, predecessors: Sequence["CompletedObject"]) -> Obstacles:
        """Express the meshes of the nearby ``predecessors`` in this object's network frame."""
        points = self._network_to_scene.enter(subsample_evenly(self.shape.points, _MAX_HULL_POINTS))
        margin = np.linalg.norm(np.ptp(points, axis=0))  # the mesh may be stretched to its support
        boxes = np.reshape([each._bounding_box for each in predecessors], (-1, 2, 3))
        gaps = np.maximum(boxes[:, 0] - points.max(0), points.min(0) - boxes[:, 1]).max(1)
        meshes = []
        for neighbor in compress(predecessors, gaps < margin):
            vertices, faces = neighbor._require_surface().mesh
            frame = neighbor._network_to_scene.then(self._network_to_scene.undone())
            meshes.append(Mesh(frame.enter(vertices), faces))
        return Obstacles(meshes)

    def _restrict_surface(self, surface: Surface, fine: bool) -> None:
        """Extract the mesh of ``surface`` within the free space, and store it there."""
        # A lidar sees through windows, which must not become tunnels.
        use_visibility = not self._context.lidar_height
        surface.clearance = partial(self._compute_clearance, use_visibility=use_visibility)
        if not fine:
            surface.cells /= _GRID_COARSENING
        surface.move_vertices(self._snap_to_support(surface.mesh.vertices))
        surface.clearance = None  # the reference cycle would keep the entire scene in memory
        surface.obstacles = Obstacles()

    def _compute_clearance(self, points: np.ndarray, use_visibility: bool = True) -> np.ndarray:
        """Apply ``FreeSpace.compute_clearance`` in the network's frame: ``(M, 3)`` to ``(M,)``."""
        frame = self._network_to_scene
        return self._free_space.compute_clearance(frame.enter(points), use_visibility) * frame.size

    def _snap_to_support(self, points: np.ndarray) -> np.ndarray:
        """Apply ``FreeSpace.snap_to_support`` to ``points``, ``(M, 3)``, in the network's frame."""
        frame = self._network_to_scene
        return frame.leave(self._free_space.snap_to_support(frame.enter(points))).astype(np.float32)

    @cached_property
    def _filled_points(self) -> np.ndarray:
        """The points that complete the scan, ``(F, 3)``, in the network's frame."""
        if self.surface is None:
            shape_points = self.shape.points
        else:
            shape_points = self.surface.draw(self._shape_point_count)
        measured_count = len(self.scene_object.indices)
        filled = merge(measured_count, self.scan.sample, self.scan.core, shape_points)
        return filled[self._compute_clearance(filled) >= 0]

    def _select_filled_points(self) -> np.ndarray:
        return self._filled_points

    def measures(self) -> Measures:
        """Measure the completed object.

        Returns:
            Its bounding box, volume and point counts.
        """
        surface = self.surface
        shape_points = self._filled_points if surface is None else surface.mesh.vertices
        shape_points = self._network_to_scene.enter(shape_points)
        points = np.concatenate([shape_points, self._network_to_scene.enter(self.scan.core)])
        box = fit_box(points)
        if surface is None:
            hull_points = subsample_evenly(points, _MAX_HULL_POINTS)
            volume = ConvexHull(hull_points, qhull_options="QJ").volume
        else:
            volume = Mesh(shape_points, surface.mesh.faces).volume()
        frame = self._context.frame
        return Measures(
            centre=self._context.to_cloud_frame(box.centre[None])[0],
            size=box.size * frame.size,
            axes=(frame.rotation @ box.rotation).T,
            volume=volume * frame.size**3,
            measured=len(self.scene_object.indices),
            filled=len(self._filled_points),
        )


def _get_input_frame(context: SceneContext, scene_object: SceneObject) -> Similarity[np.ndarray]:
    """Return the canonical frame of a tight box, with z up, or else the scene frame."""
    box = scene_object.tight_box
    if box is None:
        return context.frame
    return Similarity(box.rotation, box.centre @ box.rotation, float(np.linalg.norm(box.size)))


def _build_network_scan(
    context: SceneContext, scene_object: SceneObject, free_space: FreeSpace
) -> tuple[PointCloud, Surroundings]:
    """Return an object's points, its viewpoint and its support plane, all in its input frame."""
    scene_to_input = context.frame.undone().then(_get_input_frame(context, scene_object))
    indices = subsample_evenly(scene_object.indices, _MAX_INPUT_POINTS)
    points = scene_to_input.enter(context.points[indices])
    viewpoint = None if context.viewpoint is None else scene_to_input.enter(context.viewpoint)
    support = None
    if scene_object.base_height is not None:
        # One point on the support below the centroid, and one straight above that.
        centroid = free_space.points.mean(0, keepdims=True)
        shifts = np.array([0, free_space.diameter]) - free_space.compute_heights(centroid)
        support = scene_to_input.enter(centroid + np.outer(shifts, (0, 0, 1)))
    return PointCloud(points, up="z", viewpoint=viewpoint), Surroundings(support)


class CompletedScene:
    """The result of ``Completer.complete_objects``. All outputs are in the scan's own frame.

    Args:
        segmentation: The objects to complete.
        complete_many: The method ``Completer.complete_many`` of the model.
        frame: ``"auto"`` or ``"box"``, for the objects without a tight box.
        fine: Whether surfaces have the full grid resolution of a single object.

    Attributes:
        objects: The completed objects. The first one has the label 1.
    """

    def __init__(
        self,
        segmentation: Segmentation,
        complete_many: Callable[..., list[Completed]],
        frame: str = "auto",
        fine: bool = False,
    ) -> None:
        check_choice("frame of a scene", frame, ("auto", "box"))
        self.segmentation = segmentation
        context = segmentation.survey
        objects = segmentation.objects
        spaces = [FreeSpace(context, scene_object) for scene_object in objects]
        for space in spaces:
            space.exclude_neighbors(spaces)

        frames = [frame if each.tight_box is None else "canonical" for each in objects]
        completions: dict[int, Completed] = {}
        for batch_frame in ("canonical", frame):
            batch = [index for index, each in enumerate(frames) if each == batch_frame]
            if not batch:
                continue
            scans = [_build_network_scan(context, objects[index], spaces[index]) for index in batch]
            clouds, surroundings = zip(*scans, strict=True)
            results = complete_many(clouds, frame=batch_frame, surroundings=surroundings)
            completions.update(zip(batch, results, strict=True))
        self.objects: list[CompletedObject] = []
        for index, scene_object in enumerate(objects):
            self.objects.append(
                CompletedObject(
                    completions[index], context, scene_object, spaces[index], fine, self.objects
                )
            )

    @property
    def names(self) -> list[str]:
        """The name of each object, such as ``object_2``, or ``object_2_Car`` for a named box."""
        names = []
        for label, scene_object in enumerate(self.segmentation.objects, 1):
            suffix = re.sub(r"[^\w.-]+", "_", scene_object.name)[:_MAX_NAME_LENGTH]
            names.append(f"object_{label}_{suffix}".rstrip("_"))
        return names

    def cloud(self) -> PointCloud:
        """Build the completed cloud.

        Returns:
            All measured points in their order, then the filled points of each object. The
            attribute ``object`` holds each point's label.
        """
        context = self.segmentation.survey
        attributes = resolve_attribute_conflict(context.cloud.attributes, "uncertainty")
        if "object" in attributes and "measured" not in attributes:  # not from an earlier run
            attributes = rename_original_attribute(attributes, "object")
        attributes = attributes | {"object": self.segmentation.labels}

        parts = []
        for label, completed in enumerate(self.objects, 1):
            _, part = completed.additions()
            part.attributes["object"] = np.full(len(part), label, np.int32)
            parts.append(part)
        templates = {name: values[:0] for name, values in attributes.items()}
        if any(isinstance(completed.shape, Surface) for completed in self.objects):
            templates.setdefault("uncertainty", np.empty(0, np.float32))
        measured = replace(context.cloud, attributes=attributes)
        filled = _concatenate_clouds(parts, templates)
        return append_filled_points(measured, context.keep_mask, filled)

    def meshes(self) -> dict[str, Mesh]:
        """Build a watertight mesh for each object.

        Returns:
            The meshes, by the objects' ``names``.
        """
        return {name: each.mesh() for name, each in zip(self.names, self.objects, strict=True)}

    @limit_blas_threads()
    def measures(self) -> list[Measures]:
        """Measure each completed object.

        Returns:
            The bounding box, the volume and the point counts of each object.
        """
        return [completed.measures() for completed in self.objects]


def _concatenate_clouds(
    clouds: Sequence[PointCloud], templates: dict[str, np.ndarray]
) -> PointCloud:
    """Concatenate clouds, with the attributes of the empty ``templates``. Missing ones are 0."""
    attributes = {}
    for name, template in templates.items():
        arrays = [template]
        for cloud in clouds:
            zeros = np.zeros((len(cloud), *template.shape[1:]), template.dtype)
            arrays.append(cloud.attributes.get(name, zeros))
        attributes[name] = np.concatenate(arrays, dtype=template.dtype)
    points = np.concatenate([np.empty((0, 3)), *(cloud.points for cloud in clouds)])
    return PointCloud(points, attributes)
