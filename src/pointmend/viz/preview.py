"""Scans beside their completions, as an image or as an interactive HTML page."""

import os
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps

from pointmend.errors import InputError
from pointmend.geometry.frames import compute_box_frame
from pointmend.geometry.geodetic import LocalMetricFrame
from pointmend.geometry.neighbors import sample_true_indices
from pointmend.geometry.outliers import DENSE_SCAN_POINT_COUNT, find_outliers
from pointmend.geometry.resampling import subsample_evenly
from pointmend.structures import Mesh, PointCloud, Similarity
from pointmend.structures.cloud import convert_colors
from pointmend.structures.similarity import UPRIGHT_ROTATIONS, build_rotation_matrix
from pointmend.utils.files import atomic_path
from pointmend.viz.clouds import VIEW_ROTATION, save_figure
from pointmend.viz.scenes import colorize_objects
from pointmend.viz.tiles import FILLED_COLOR, MEASURED_COLOR, Tile, draw_tiles
from pointmend.viz.viewer import encode_cloud, encode_mesh, render_page_header, render_viewer

_MAX_ENTRIES = {".png": 16, ".html": 200}
_MAX_POINTS = 16384  # measured ones, and again filled ones
_MAX_HTML_POINTS = 8192
_MAX_COORDINATE = 1e30
_MAX_UNCERTAINTY = 0.06  # the end of the color scale, as a fraction of the shape's size
_CAPTION = "Measured points are orange, and filled ones blue."
_SCENE_CAPTION = "In a scene, each object has its own color, and filled points are paler."
_UNCERTAINTY_CAPTION = (
    f" Uncertainty runs from dark, none, to yellow, {_MAX_UNCERTAINTY:.0%} of the size."
)
# Each side's caption suffix, and the factors for x, y and z that rotate it to the front.
_SIDES = {"": np.ones(3), ", from behind": np.array([-1, 1, -1])}
# A scene is drawn larger and from higher up than one object, and its first objects also alone.
_SCENE_TILE_INCHES = 4.5
_SCENE_COLUMN_COUNT = 4
_SCENE_ZOOM = 1.15
_SCENE_TILT = VIEW_ROTATION.T @ build_rotation_matrix("x", 0.4).T @ VIEW_ROTATION


class PreviewGeometry(NamedTuple):
    """A subsampled cloud or a mesh.

    Attributes:
        points: ``(N, 3)``.
        measured_count: This many leading points are measured, and the others are filled.
        colors: RGB in uint8, ``(N, 3)``.
        uncertainty: In the units of the points, ``(N,)``.
        faces: Triangles, ``(F, 3)``, if the points are the vertices of a mesh.
        labels: For a scene, each point's object from 1, or 0 for the surroundings, ``(N,)``.
    """

    points: np.ndarray
    measured_count: int
    colors: np.ndarray | None
    uncertainty: np.ndarray | None
    faces: np.ndarray | None = None
    labels: np.ndarray | None = None


class Preview:
    """A collection of completions, written as one file.

    Args:
        path: A ``.png`` file, which shows the first 16 completions, or an ``.html`` file, which
            shows the first 200.

    Attributes:
        entries: The name of each completion, with its scan and its result. Both are y up, centered
            and about one unit across.
    """

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in _MAX_ENTRIES or path.is_dir():
            raise InputError(f"{path}: a preview must be a .png or .html file")
        self.path = path
        self.max_entries = _MAX_ENTRIES[path.suffix.lower()]
        self.entries: list[tuple[str, tuple[PreviewGeometry, PreviewGeometry]]] = []

    def thinned(self, scan: PointCloud, is_scene: bool = False) -> PreviewGeometry | None:
        """Subsample a scan for ``add``, so that the full scan need not stay in memory.

        Args:
            scan: The cloud that is about to be completed.
            is_scene: Whether the scan and its result are colored by their attribute ``object``.

        Returns:
            The subsampled scan, or None if the preview is full.
        """
        return _subsample_cloud(scan, is_scene) if len(self.entries) < self.max_entries else None

    def add(
        self,
        name: str,
        scan: PreviewGeometry,
        result: PointCloud | Mesh,
        up: str = "y",
        degrees: bool = False,
    ) -> None:
        """Add a scan and its completion. They share one frame, which excludes distant outliers.

        Args:
            name: The entry's caption.
            scan: The result of ``thinned``.
            result: The completed cloud or mesh, in the scan's coordinates.
            up: The up axis of those coordinates, such as ``"z"``.
            degrees: Whether x and y are longitude and latitude.
        """
        scan = scan._replace(uncertainty=None)
        is_scene = scan.labels is not None
        if isinstance(result, Mesh):
            completed = _convert_mesh(result, is_scene)
        else:
            completed = _subsample_cloud(result, is_scene)
        metric_frame = LocalMetricFrame.from_points(completed.points) if degrees else None

        def convert_to_metric(points: np.ndarray) -> np.ndarray:
            points = metric_frame.enter(points) if metric_frame else points
            return points.clip(-_MAX_COORDINATE, _MAX_COORDINATE)

        completed_points = convert_to_metric(completed.points)
        if completed.labels is not None and completed.labels.any():
            frame = compute_box_frame(completed_points[completed.labels > 0])
        else:
            frame = _fit_frame(completed_points)
        scan = _normalize_geometry(scan, convert_to_metric(scan.points), frame, up)
        completed = _normalize_geometry(completed, completed_points, frame, up)
        self.entries.append((name, (scan, completed)))

    def save(self) -> None:
        """Write all entries to ``path``."""
        is_scene = [scan.labels is not None for _, (scan, _) in self.entries]
        captions = [_SCENE_CAPTION if each else _CAPTION for each in is_scene]
        caption = " ".join(dict.fromkeys(captions))
        if any(completed.uncertainty is not None for _, (_, completed) in self.entries):
            caption += _UNCERTAINTY_CAPTION
        if self.path.suffix.lower() != ".png":
            self._write_html(caption)
            return
        rows = [_build_tiles(name, *geometries) for name, geometries in self.entries]
        if not any(is_scene):
            save_figure(draw_tiles(rows, caption), self.path)
            return
        wrapped_rows = [each for row in rows for each in batched(row, _SCENE_COLUMN_COUNT)]
        save_figure(draw_tiles(wrapped_rows, caption, _SCENE_TILE_INCHES), self.path)

    def _write_html(self, caption: str) -> None:
        """Write all entries as a page with the interactive viewer."""
        samples = [
            {
                "name": os.fsencode(name).decode(errors="replace"),
                "clouds": [
                    _encode_geometry("scan", scan),
                    _encode_geometry("completed", completed),
                ],
            }
            for name, (scan, completed) in self.entries
        ]
        header = render_page_header("Completed scans", ":root { --side: 460px }")
        page = "\n".join([header, render_viewer(samples, "Scan", caption), "</html>\n"])
        with atomic_path(self.path) as temporary_path:
            temporary_path.write_text(page, encoding="utf-8")


def _subsample_cloud(cloud: PointCloud, is_scene: bool) -> PreviewGeometry:
    """Subsample measured and filled points separately, as a dense scan has far more measured."""
    is_measured = cloud.attributes.get("measured")
    if is_measured is None or is_measured.dtype != bool:
        is_measured = np.ones(len(cloud), bool)
    rng = np.random.default_rng(0)
    # A scene's surroundings would leave few of the measured points to its objects.
    is_object = cloud.attributes["object"] > 0 if is_scene else np.ones(len(cloud), bool)
    masks = (is_measured & is_object, is_measured & ~is_object)
    measured_indices = np.concatenate([sample_true_indices(m, _MAX_POINTS, rng) for m in masks])
    filled_indices = sample_true_indices(~is_measured, _MAX_POINTS, rng)
    indices = np.concatenate([measured_indices, filled_indices])
    return _select_points(cloud, indices, len(measured_indices), is_scene)


def _convert_mesh(mesh: Mesh, is_scene: bool) -> PreviewGeometry:
    """Convert a mesh. All of its vertices count as filled."""
    vertices = PointCloud(mesh.vertices, dict(mesh.attributes))
    return _select_points(vertices, slice(None), 0, is_scene)._replace(faces=mesh.faces)


def _select_points(
    cloud: PointCloud, indices: np.ndarray | slice, measured_count: int, is_scene: bool
) -> PreviewGeometry:
    """Select points with their colors, uncertainties and object labels."""
    points = cloud.points[indices].astype(np.float64)
    colors = cloud.attributes.get("color")
    if colors is not None:
        colors = convert_colors(colors[indices], np.uint8)
    labels = cloud.attributes["object"][indices] if is_scene else None
    uncertainty = cloud.attributes.get("uncertainty")
    # Without filled points, an attribute of that name is the scan's, and means something else.
    if uncertainty is None or uncertainty.dtype.kind != "f" or measured_count >= len(points):
        return PreviewGeometry(points, measured_count, colors, None, labels=labels)
    return PreviewGeometry(points, measured_count, colors, uncertainty[indices], labels=labels)


def _fit_frame(points: np.ndarray) -> Similarity:
    """Fit the bounding box frame of ``points``, ``(N, 3)``, without their outliers."""
    points = subsample_evenly(np.unique(points, axis=0), DENSE_SCAN_POINT_COUNT)
    frame = compute_box_frame(points[~find_outliers(points)])
    return frame._replace(size=frame.size or 1)


def _normalize_geometry(
    geometry: PreviewGeometry, metric_points: np.ndarray, frame: Similarity, up: str
) -> PreviewGeometry:
    """Transform ``metric_points`` into ``frame``, and drop a cloud's padding and distant points."""
    points = frame.enter(metric_points) @ UPRIGHT_ROTATIONS[up].T
    is_visible = (np.abs(points) < 1).all(1) & geometry.points.any(1)  # zeros are padding
    is_visible |= geometry.faces is not None
    return PreviewGeometry(
        points[is_visible].astype(np.float32),
        int(is_visible[: geometry.measured_count].sum()),
        None if geometry.colors is None else geometry.colors[is_visible],
        None if geometry.uncertainty is None else geometry.uncertainty[is_visible] / frame.size,
        geometry.faces,
        None if geometry.labels is None else geometry.labels[is_visible],
    )


def _colorize_uncertainty(geometry: PreviewGeometry) -> np.ndarray | None:
    """Map the uncertainties, if there are any, to RGB in uint8, ``(N, 3)``."""
    if geometry.uncertainty is None:
        return None
    return colormaps["viridis"](geometry.uncertainty / _MAX_UNCERTAINTY, bytes=True)[:, :3]


def _colorize_geometry(geometry: PreviewGeometry) -> np.ndarray:
    """Color measured and filled points, or a scene's objects: RGB from 0 to 1, ``(N, 3)``."""
    is_filled = np.arange(len(geometry.points)) >= geometry.measured_count
    if geometry.labels is None:
        return np.where(is_filled[:, None], FILLED_COLOR, MEASURED_COLOR)
    return colorize_objects(geometry.labels, is_filled & (geometry.faces is None))


def _encode_geometry(label: str, geometry: PreviewGeometry) -> dict[str, Any]:
    """Encode a cloud or a mesh for the HTML viewer."""
    color_layers = {"colors": geometry.colors, "uncertainty": _colorize_uncertainty(geometry)}
    max_points = _MAX_HTML_POINTS
    if geometry.labels is not None:
        color_layers["objects"] = convert_colors(_colorize_geometry(geometry), np.uint8)
        max_points = _MAX_POINTS
    if geometry.faces is not None:
        return encode_mesh(label, Mesh(geometry.points, geometry.faces), **color_layers)
    measured_count = 0 if label == "scan" else geometry.measured_count
    return encode_cloud(label, geometry.points, "", max_points, measured_count, **color_layers)


def _build_tiles(name: str, scan: PreviewGeometry, completed: PreviewGeometry) -> list[Tile]:
    """Build one entry: the scan and the completion from both sides, and then each color layer."""
    is_scene = scan.labels is not None
    view = _SCENE_ZOOM * _SCENE_TILT if is_scene else np.eye(3)
    tiles: list[Tile] = []
    for suffix, signs in _SIDES.items():
        for label, geometry in (("scan", scan), ("completed", completed)):
            caption = label + suffix if tiles else name
            points = geometry.points * signs @ view
            colors = _colorize_geometry(geometry)
            tiles.append(Tile(caption, points, colors, 0.5 if is_scene else 1, geometry.faces))
    if is_scene:
        tiles += _build_object_tiles(completed)
    color_layers = {"uncertainty": _colorize_uncertainty(completed), "in colour": completed.colors}
    for label, layer in color_layers.items():
        if layer is None:
            continue
        for suffix, signs in _SIDES.items():
            points = completed.points * signs @ view
            tiles.append(
                Tile(label + suffix, points, layer / 255, depth_shading=0.4, faces=completed.faces)
            )
    return tiles


def _build_object_tiles(scene: PreviewGeometry) -> list[Tile]:
    """Build a close-up of each of the first objects of a scene, from the side."""
    labels = np.asarray(scene.labels)
    colors = _colorize_geometry(scene)
    tiles = []
    for label in np.unique(labels[labels > 0])[:_SCENE_COLUMN_COUNT]:
        mask = labels == label
        points = _fit_frame(scene.points[mask]).enter(scene.points[mask])
        faces = scene.faces
        if faces is not None:
            faces = (mask.cumsum() - 1)[faces[mask[faces[:, 0]]]]
        points = points @ build_rotation_matrix("y", np.pi / 2)
        tiles.append(Tile(f"object {label}, from the side", points, colors[mask], faces=faces))
    return tiles
