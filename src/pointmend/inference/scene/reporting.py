"""What ``pointmend complete`` reports about a scene: a summary, an object table and a preview."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pointmend.inference.scene.completion import CompletedObject, CompletedScene
from pointmend.inference.scene.context import SceneContext
from pointmend.inference.scene.segmentation import Segmentation
from pointmend.structures import Mesh, PointCloud
from pointmend.structures.mesh import merge_labeled_meshes
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.utils.files import atomic_path

if TYPE_CHECKING:
    from pointmend.viz.preview import Preview

_TABLE_COLUMNS = (
    *("object", "name", "centre_x", "centre_y", "centre_z", "length", "width", "height"),
    *("along_x", "along_y", "along_z", "up_x", "up_y", "up_z", "volume", "measured", "filled"),
    *("volume_lower", "volume_upper", "volume_unit", "measured_fraction"),
)
_EMPTY_PREVIEW_EXTENT = 4  # scene radii that the preview of a scene without objects shows
_PREVIEW_QUANTILES = (0.01, 0.99)  # of the objects' coordinates
_PREVIEW_MARGIN = 0.2  # fraction of the objects' extent
_PREVIEW_AZIMUTH = 0.67  # radians, so that the first view is from the sensor's side


def describe_segmentation(segmentation: Segmentation) -> list[str]:
    """Summarize a segmentation for the user of the command.

    Args:
        segmentation: The segmented scene.

    Returns:
        A line with the counts and the up direction, and one with the skipped segments, if any.
    """
    structure = segmentation.survey.structure
    objects = _format_count(len(segmentation.objects), "object")
    supports = _format_count(len(structure.supports), "support")
    walls = _format_count(len(structure.walls), "wall")
    x, y, z = segmentation.survey.up.round(2) + 0  # adding 0 turns -0.0 into 0.0
    lines = [
        f"A scene with {objects}, {supports} and {walls}; up is ({x:g}, {y:g}, {z:g}). "
        "--object treats it as one object."
    ]
    reasons = [f"{count} {reason}" for reason, count in segmentation.left.most_common() if count]
    if reasons:
        lines.append(f"Left unchanged: {', '.join(reasons)}.")
    return lines


def _format_count(count: int, noun: str) -> str:
    """Format a count with its noun in the singular or the plural."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def write_object_table(path: Path, scene: CompletedScene) -> None:
    """Write a CSV file with the box, the volume and the point counts of each object.

    Args:
        path: The output file. It is replaced atomically.
        scene: The completed scene.
    """
    with (
        atomic_path(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as stream,
    ):
        writer = csv.writer(stream)
        writer.writerow(_TABLE_COLUMNS)
        objects = zip(scene.names, scene.measures(), scene.objects, strict=True)
        for label, (name, measures, completed) in enumerate(objects, 1):
            length_axis, _, up_axis = measures.axes
            center = [f"{value:.12g}" for value in measures.centre]  # georeferenced, so precise
            values = (*measures.size, *length_axis, *up_axis, measures.volume)
            dimensions = [f"{value:.5g}" for value in values]
            counts = (measures.measured, measures.filled)
            volume_range = _format_volume_range(completed)
            writer.writerow([label, name, *center, *dimensions, *counts, *volume_range])


def _format_volume_range(completed: CompletedObject) -> list[str]:
    """Format the last four columns of the table. They are empty for a model without a field."""
    if completed.surface is None:
        return [""] * 4
    estimate = completed.estimate_volume()
    unit = f"{estimate.unit}^3" if estimate.unit else ""
    bounds = [f"{value:.5g}" for value in (estimate.lower, estimate.upper)]
    return [*bounds, unit, f"{estimate.measured_fraction:.3f}"]


def add_scene_preview(
    preview: "Preview",
    name: str,
    scene: CompletedScene,
    cloud: PointCloud,
    meshes: dict[str, Mesh] | None,
) -> None:
    """Add the objects and their surroundings to a preview, upright and from the sensor's side.

    Args:
        preview: The preview to extend.
        name: The title of the new entry.
        scene: The completed scene.
        cloud: The result of ``scene.cloud()``.
        meshes: The result of ``scene.meshes()``, to show in place of the completed points.
    """
    context = scene.segmentation.survey
    points = context.to_scene_frame(cloud.points)
    is_visible = _crop_to_objects(context, points, cloud.attributes["object"] > 0)
    transform = np.eye(3) * context.frame.size  # back to the unit of the uncertainty
    if context.viewpoint is not None:
        x, y, _ = context.viewpoint
        transform = transform @ build_rotation_matrix("z", np.arctan2(y, x) + _PREVIEW_AZIMUTH)

    def select_points(mask: np.ndarray) -> PointCloud:
        attributes = {key: values[mask] for key, values in cloud.attributes.items()}
        return PointCloud(points[mask] @ transform, attributes)

    measured = select_points(is_visible & cloud.attributes["measured"])
    scan = preview.thinned(measured, is_scene=True) if len(measured) else None
    if not scan:
        return
    if meshes:
        merged = merge_labeled_meshes(list(meshes.values()))
        mesh = Mesh(context.to_scene_frame(merged.vertices) @ transform, merged.faces)
        preview.add(name, scan, mesh.with_attributes(merged.attributes), "z")
    else:
        preview.add(name, scan, select_points(is_visible), "z")


def _crop_to_objects(
    context: SceneContext, points: np.ndarray, is_object: np.ndarray
) -> np.ndarray:
    """Mask the objects and the surroundings that are near them but do not hide them, ``(N,)``."""
    if not is_object.any():
        return np.abs(points).max(1) < _EMPTY_PREVIEW_EXTENT
    lower, upper = np.quantile(points[is_object], _PREVIEW_QUANTILES, axis=0)
    margin = _PREVIEW_MARGIN * (upper - lower).max()
    is_nearby = ((points > lower - margin) & (points < upper + margin)).all(1)
    is_nearby &= points[:, 2] < upper[2]
    for wall in context.structure.walls:
        is_nearby &= ~wall.contains_points(points)
    return is_object | is_nearby
