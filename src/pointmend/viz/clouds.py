"""Grids of scatter plots of clouds. They need no display, and do not touch pyplot's state."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pointmend.errors import check_choice
from pointmend.structures.similarity import build_rotation_matrix
from pointmend.utils.files import atomic_path

# From y-up coordinates to the default camera's: x right, y up and z toward the viewer.
VIEW_ROTATION = build_rotation_matrix("x", 0.4) @ build_rotation_matrix("y", -0.9)

_CELL_INCHES = 2
_TEXT_MARGIN = 0.15  # for a line of text, in cells
_FRAMED_QUANTILES = (0.002, 0.998)  # so that outliers do not shrink the cloud
_TEXT_STYLE: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False}
_DEFAULT_COLORMAP = "winter"
_COLORMAPS = {
    "input": "copper",
    "scan": "copper",
    "scan, behind": "copper",
    "target": "gray",
    "target edges": "gray",
    "known": "summer",
    "missing": "autumn",
    "edges": "autumn",
}


def draw_clouds(
    rows: Sequence[Mapping[str, np.ndarray]], labels: Sequence[str] = (), across: bool = False
) -> Figure:
    """Draw a grid of clouds, colored by depth. The clouds of a row share one camera.

    Args:
        rows: For each row, a mapping from column titles to y-up clouds, ``(N, 3)``.
        labels: A label for each row.
        across: Whether to transpose the grid, so that each mapping becomes a column.

    Returns:
        The figure.
    """
    titles = list(rows[0])
    row_count = len(titles) if across else len(rows)
    column_count = len(rows) if across else len(titles)
    column_labels = labels if across else titles
    row_labels = titles if across else labels
    top = _TEXT_MARGIN if column_labels else 0
    left = _TEXT_MARGIN if row_labels else 0
    figure = Figure(
        figsize=(_CELL_INCHES * (column_count + left), _CELL_INCHES * (row_count + top))
    )
    # Each cloud gets a unit square of one Axes. Creating an Axes costs more than drawing a cloud.
    axes = figure.add_axes(
        (0, 0, 1, 1), xlim=(-left, column_count), ylim=(-row_count, top), aspect=1
    )
    axes.set_axis_off()
    for column, text in enumerate(column_labels):
        axes.text(column + 0.5, top / 2, text, size="large", **_TEXT_STYLE)
    for row, text in enumerate(row_labels):
        axes.text(-left / 2, -row - 0.5, text, rotation=90, **_TEXT_STYLE)
    for row, clouds in enumerate(rows):
        cells = [(index, row) if across else (row, index) for index in range(len(clouds))]
        _draw_with_shared_camera(axes, clouds, cells)
    return figure


def _draw_with_shared_camera(
    axes: Axes, clouds: Mapping[str, np.ndarray], cells: Sequence[tuple[int, int]]
) -> None:
    """Draw each of ``clouds``, ``(N, 3)``, in the unit square at its row and column."""
    rotated = [np.asarray(cloud, float) @ VIEW_ROTATION.T for cloud in clouds.values()]
    bounds = [np.quantile(cloud, _FRAMED_QUANTILES, axis=0) for cloud in rotated]
    low = np.min(bounds, (0, 1))
    high = np.max(bounds, (0, 1))
    center = (low + high) / 2
    view_size = 1.15 * (high - low)[:2].max() or 1
    depth_range = {"vmin": low[2], "vmax": high[2] + 0.3 * (high[2] - low[2])}
    for title, cloud, (row, column) in zip(clouds, rotated, cells, strict=True):
        marker_size = np.clip(5000 / len(cloud), 0.4, 4)
        visible = cloud[(np.abs(cloud - center)[:, :2] < view_size / 2).all(1)]
        visible = visible[visible[:, 2].argsort()]  # back to front
        x, y = ((visible - center)[:, :2] / view_size + (column + 0.5, -row - 0.5)).T
        colormap = _COLORMAPS.get(title, _DEFAULT_COLORMAP)
        axes.scatter(x, y, marker_size, visible[:, 2], cmap=colormap, lw=0, **depth_range)


def save_figure(figure: Figure, path: str | os.PathLike[str], dpi: int = 100) -> None:
    """Write a figure atomically.

    Args:
        figure: The figure to write.
        path: The output file. Its suffix selects the format, such as PNG, PDF or SVG.
        dpi: The resolution of raster output, in pixels per inch.
    """
    path = Path(path)
    file_format = path.suffix[1:].lower()
    check_choice(f"{path}: the suffix", file_format, figure.canvas.get_supported_filetypes())
    # Publishers reject the Type 3 fonts that a PDF gets by default.
    with atomic_path(path) as temporary_path, rc_context({"pdf.fonttype": 42}):
        figure.savefig(temporary_path, format=file_format, dpi=dpi)
