"""Grids of thumbnails of clouds or meshes, with a color for each point."""

import os
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pointmend.geometry.resampling import subsample_evenly
from pointmend.structures import Mesh
from pointmend.viz.clouds import VIEW_ROTATION, save_figure
from pointmend.viz.shading import render_mesh

MEASURED_COLOR = np.array([0.95, 0.52, 0.16])
FILLED_COLOR = np.array([0.25, 0.52, 0.92])
_FLOOR_COLOR = np.array([0.9, 0.9, 0.9])

_TILE_EXTENT = 1.1  # the width of a tile, in the units of its points
_CAPTION_HEIGHT = 0.08  # in tile widths
_MESH_PIXELS_PER_INCH = 130
_MAX_CAPTION_LENGTH = 26
_MIN_SHEET_COLUMNS = 4
_MAX_SHEET_COLUMNS = 12
_MAX_SHEET_POINTS = 6000
_SHEET_TILE_INCHES = 1.6


class Tile(NamedTuple):
    """One thumbnail.

    Attributes:
        caption: The text above it.
        points: ``(N, 3)``: y up, centered, and about one unit across.
        colors: RGB from 0 to 1, ``(N, 3)``.
        depth_shading: How much darker distant points are drawn.
        faces: Triangles, ``(F, 3)``, if the points are the vertices of a mesh.
    """

    caption: str
    points: np.ndarray
    colors: np.ndarray
    depth_shading: float = 1.0
    faces: np.ndarray | None = None


def _draw_tile(axes: Axes, tile: Tile, center_x: float, center_y: float, inches: float) -> None:
    """Draw a tile into the unit square around a center."""
    points = tile.points @ VIEW_ROTATION.T / _TILE_EXTENT
    if tile.faces is not None:
        resolution = int(_MESH_PIXELS_PER_INCH * inches)
        image = render_mesh(Mesh(points, tile.faces), tile.colors, 0.5, resolution)
        extent = (center_x - 0.5, center_x + 0.5, center_y - 0.5, center_y + 0.5)
        axes.imshow(image, extent=extent, origin="lower", aspect="auto")
        return
    back_to_front = points[:, 2].argsort()
    visible = back_to_front[(np.abs(points[back_to_front, :2]) < 0.5).all(1)]
    x, y, z = points[visible].T
    brightness = (1 + tile.depth_shading * (z[:, None] - 0.2)).clip(0.3, 1.15)
    colors = (tile.colors[visible] * brightness).clip(0, 1)
    marker_size = np.clip(3000 * inches**2 / max(len(visible), 1), 0.6 * inches, 1.5 * inches)
    axes.scatter(x + center_x, y + center_y, marker_size, c=colors, marker="s", lw=0)


def _format_caption(caption: str) -> str:
    """Replace the undecodable bytes of a file name, and shorten a long one in the middle."""
    caption = os.fsencode(caption).decode(errors="replace")
    return caption if len(caption) <= _MAX_CAPTION_LENGTH else f"{caption[:10]}…{caption[-15:]}"


def draw_tiles(rows: Sequence[Sequence[Tile]], title: str = "", inches: float = 2.4) -> Figure:
    """Draw a grid of thumbnails that share one camera.

    Args:
        rows: The tiles of each row. Rows may differ in length.
        title: The text above the grid.
        inches: The width of a tile.

    Returns:
        The figure.
    """
    row_height = 1 + _CAPTION_HEIGHT
    height = len(rows) * row_height
    width = max(map(len, rows))
    title_height = 0.4 / inches if title else 0
    figure = Figure(figsize=(inches * width, inches * (height + title_height)))
    # All tiles share one Axes, because each Axes takes about 50 ms to create.
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(-height, title_height))
    axes.set_axis_off()
    axes.text(
        width / 2, title_height / 2, title, ha="center", va="center", fontsize=10, parse_math=False
    )
    font_size = min(9, 4.5 * inches)
    for row, tiles in enumerate(rows):
        y = -row_height * row - _CAPTION_HEIGHT
        for column, tile in enumerate(tiles):
            x = column + 0.5
            _draw_tile(axes, tile, x, y - 0.5, inches)
            caption = _format_caption(tile.caption)
            axes.text(x, y, caption, ha="center", fontsize=font_size, parse_math=False)
    return figure


def _build_floor_markers() -> tuple[np.ndarray, np.ndarray]:
    """Build the points of a grid and of an arrowhead toward +x, both ``(N, 3)`` at y = 0."""
    line_positions = product(np.linspace(-0.35, 0.35, 60), np.linspace(-0.35, 0.35, 5))
    lines = np.array([(x, 0, z) for x, z in line_positions])
    arrow_positions = product(np.linspace(0, 1, 12), np.linspace(-1, 1, 12))
    arrow = np.array([(0.47 - 0.12 * u, 0, 0.06 * u * v) for u, v in arrow_positions])
    return np.concatenate([lines, lines[:, ::-1]]), arrow


def save_contact_sheet(shapes: Sequence[tuple[str, np.ndarray]], path: Path) -> None:
    """Write a grid of shapes, each on a floor that marks +x, for checking their orientation.

    Args:
        shapes: Pairs of a name and a cloud, ``(N, 3)`` in the canonical frame.
        path: The image file to write.
    """
    floor, arrow = _build_floor_markers()
    tiles = []
    for name, cloud in shapes:
        shape = subsample_evenly(cloud, _MAX_SHEET_POINTS)
        points = np.concatenate([shape, floor, arrow])
        points[len(shape) :, 1] = cloud[:, 1].min()
        counts = [len(shape), len(floor), len(arrow)]
        colors = np.repeat([FILLED_COLOR, _FLOOR_COLOR, MEASURED_COLOR], counts, 0)
        tiles.append(Tile(name, points, colors))
    column_count = round((1.5 * len(tiles)) ** 0.5)
    column_count = min(_MAX_SHEET_COLUMNS, max(_MIN_SHEET_COLUMNS, column_count))
    rows = [tiles[start : start + column_count] for start in range(0, len(tiles), column_count)]
    empty_tile = Tile("", np.empty((0, 3)), np.empty((0, 3)))
    rows[0] += [empty_tile] * (column_count - len(rows[0]))  # so that the title fits
    title = "Each shape should stand on its floor (see --up) and face the arrow, +x"
    save_figure(draw_tiles(rows, title, _SHEET_TILE_INCHES), path)
