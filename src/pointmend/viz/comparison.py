"""The figure of a paper's qualitative results: shapes in rows, and methods or stages in columns."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pointmend.geometry.neighbors import find_nearest
from pointmend.viz.spheres import OrthographicCamera, render_spheres
from pointmend.viz.zoom import ZOOM_REGION_WIDTH, build_zoom_camera, find_zoom_center

SCAN_COLOR = (0.95, 0.62, 0.33)
OUTPUT_COLOR = (0.45, 0.65, 0.92)
TARGET_COLOR = (0.7, 0.71, 0.73)
_INSET_LINE_STYLE: dict[str, Any] = {"color": (0.8, 0.15, 0.15), "linewidth": 0.6}
_ERROR_COLORMAP = colormaps["turbo"]

_CELL_INCHES = 1.3
# In cell widths.
_LEFT_MARGIN = 0.18
_BOTTOM_MARGIN = 0.03
_TITLE_LINE_HEIGHT = 0.11
_NOTE_HEIGHT = 0.1
_COLORBAR_HEIGHT = 0.42
_INSET_WIDTH = 0.6
_INSET_GAP = 0.04
_MIN_SPHERE_RADIUS = 0.0065
_MAX_SPHERE_RADIUS = 0.013

_SPARSE_POINT_COUNT = 300  # a cloud with at most this many points gets the largest spheres
_DEFAULT_POINT_COUNT = 2048
_CHARACTERS_PER_CELL = 22
_MAX_TITLE_LINES = 4


class Panel(NamedTuple):
    """One cloud of a figure.

    Attributes:
        points: ``(N, 3)``, with y up.
        color: RGB from 0 to 1.
        reference: For a network's output, the cloud to which its errors are measured, ``(M, 3)``.
        note: The text below it.
    """

    points: np.ndarray
    color: tuple[float, float, float]
    reference: np.ndarray | None = None
    note: str = ""


class ShapeRow(NamedTuple):
    """One shape of a figure.

    Attributes:
        label: The text to the left of the row.
        panels: One for each column. None leaves its cell empty.
    """

    label: str
    panels: Sequence[Panel | None]


class Style(NamedTuple):
    """How the clouds of a figure are rendered.

    Attributes:
        max_error: If set, outputs are colored by their distance to their reference, from 0 to this.
        angles: The camera's azimuth and elevation, in degrees.
        zoom_centers: If not None, each cloud gets an inset that magnifies a region. For the first
            rows, its center is given from the top left corner, as fractions of a cell's width and
            height. In the others, it is where the outputs' errors are largest.
        image_width: Of one cell, in pixels.
    """

    max_error: float | None = None
    angles: tuple[float, float] = (50, 25)
    zoom_centers: Sequence[tuple[float, float]] | None = None
    image_width: int = 400


def draw_comparison(rows: Sequence[ShapeRow], titles: Sequence[str], style: Style) -> Figure:
    """Draw a grid of clouds as shaded spheres. A row shares one camera.

    Args:
        rows: The shapes.
        titles: The title of each column.
        style: The camera, the coloring and the insets.

    Returns:
        The figure.
    """
    title_lines = [_wrap_title(title) for title in titles]
    row_panels = [list(filter(None, row.panels)) for row in rows]
    cameras = [_fit_camera(panels, style.angles) for panels in row_panels]
    inset_height = 0 if style.zoom_centers is None else _INSET_WIDTH + 2 * _INSET_GAP
    row_heights = [
        camera.aspect + inset_height + _NOTE_HEIGHT * any(panel.note for panel in panels)
        for panels, camera in zip(row_panels, cameras, strict=True)
    ]
    top_margin = _TITLE_LINE_HEIGHT * (max(map(len, title_lines)) + 0.5)
    bottom_margin = _COLORBAR_HEIGHT if style.max_error else _BOTTOM_MARGIN
    width = _LEFT_MARGIN + len(titles)
    height = top_margin + sum(row_heights) + bottom_margin

    figure = Figure(figsize=(_CELL_INCHES * width, _CELL_INCHES * height))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    axes.set(xlim=(-_LEFT_MARGIN, len(titles)), ylim=(height - top_margin, -top_margin))
    for column, lines in enumerate(title_lines):
        _draw_text(axes, column + 0.5, -0.02, "\n".join(lines), va="bottom")
    y = 0.0
    for row_index, (row, camera) in enumerate(zip(rows, cameras, strict=True)):
        zoom_center = _choose_zoom_center(row_panels[row_index], camera, style, row_index)
        _draw_row_clouds(axes, row, camera, y, style, zoom_center)
        note_y = y + camera.aspect + inset_height + _NOTE_HEIGHT / 4
        for column, panel in enumerate(row.panels):
            if panel and panel.note:
                _draw_text(axes, column + 0.5, note_y, panel.note, fontsize=7, color="0.25")
        row_height = row_heights[row_index]
        label = textwrap.shorten(row.label, 99)[: int(_CHARACTERS_PER_CELL * row_height)]
        _draw_text(axes, -_LEFT_MARGIN / 2, y + camera.aspect / 2, label, rotation=90)
        y += row_height
    if style.max_error:
        bounds = (0.5 - 0.9 / width, 0.3 / height, 1.8 / width, 0.06 / height)
        label = f"Distance to the {'target' if _has_target(row_panels[0]) else 'scan'}"
        _draw_colorbar(figure, bounds, style.max_error, label)
    return figure


def _wrap_title(title: str) -> list[str]:
    """Break a title into at least one line. A long ``key=value`` breaks after the sign."""
    words = (
        word.replace("=", "= ") if len(word) > _CHARACTERS_PER_CELL else word
        for word in title.split()
    )
    lines = textwrap.wrap(
        " ".join(words), _CHARACTERS_PER_CELL, break_on_hyphens=False, max_lines=_MAX_TITLE_LINES
    )
    return lines or [""]


def _has_target(panels: list[Panel]) -> bool:
    """Return whether a row's outputs are compared with a cloud other than a scan."""
    scans = [panel.points for panel in panels if panel.color == SCAN_COLOR]
    references = (panel.reference for panel in panels if panel.reference is not None)
    return any(all(reference is not scan for scan in scans) for reference in references)


def _fit_camera(panels: list[Panel], angles: tuple[float, float]) -> OrthographicCamera:
    """Fit a row's camera. If there is a target, the outliers of an output do not shrink the row."""
    clouds = [panel.points if panel.reference is None else panel.reference for panel in panels]
    if not _has_target(panels):
        clouds += [panel.points for panel in panels]
    distinct_clouds = {id(cloud): cloud for cloud in clouds}.values()
    clouds = [cloud[np.isfinite(cloud).all(1)] for cloud in distinct_clouds]
    return OrthographicCamera.from_clouds([cloud for cloud in clouds if len(cloud)], *angles)


def _choose_zoom_center(
    panels: list[Panel], camera: OrthographicCamera, style: Style, row_index: int
) -> tuple[float, float] | None:
    """Return the center of a row's magnified region, in cell widths from the top left corner."""
    if style.zoom_centers is None:
        return None
    if row_index < len(style.zoom_centers):
        x, y = style.zoom_centers[row_index]
    else:
        pairs = [(panel.points, panel.reference) for panel in panels if panel.reference is not None]
        x, y = find_zoom_center(pairs, camera)
    margin = ZOOM_REGION_WIDTH / 2
    x = min(max(x, margin), 1 - margin)
    return x, min(max(y * camera.aspect, margin), camera.aspect - margin)


def _draw_row_clouds(
    axes: Axes,
    row: ShapeRow,
    camera: OrthographicCamera,
    top: float,
    style: Style,
    zoom_center: tuple[float, float] | None,
) -> None:
    """Render the clouds of a row whose top edge is at ``top``, each with its inset."""
    counts = [len(panel.points) for panel in row.panels if panel and panel.color != SCAN_COLOR]
    point_count = np.median(counts or [_DEFAULT_POINT_COUNT])
    row_radius = float(np.clip(0.62 / np.sqrt(point_count), _MIN_SPHERE_RADIUS, _MAX_SPHERE_RADIUS))
    for column, panel in enumerate(row.panels):
        if panel is None:
            continue
        colors = np.array(panel.color)
        if style.max_error and panel.reference is not None:
            errors, _ = find_nearest(panel.points, panel.reference)
            colors = _ERROR_COLORMAP(errors / style.max_error)[:, :3]
        radius = row_radius if len(panel.points) > _SPARSE_POINT_COUNT else _MAX_SPHERE_RADIUS
        image = render_spheres(panel.points, colors, camera, radius, style.image_width)
        _draw_image(axes, image, column, top, 1, camera.aspect)
        if zoom_center:
            inset = render_spheres(
                panel.points,
                colors,
                build_zoom_camera(camera, *zoom_center),
                radius / ZOOM_REGION_WIDTH,
                round(_INSET_WIDTH * style.image_width),
                magnification=1 / ZOOM_REGION_WIDTH,
            )
            center = (column + zoom_center[0], top + zoom_center[1])
            corner = (column + (1 - _INSET_WIDTH) / 2, top + camera.aspect + _INSET_GAP)
            _draw_inset(axes, inset, center, corner)


def _draw_image(
    axes: Axes, image: np.ndarray, left: float, top: float, width: float, height: float
) -> None:
    """Draw an image, ``(H, W, 3)``, into a rectangle."""
    extent = (left, left + width, top + height, top)
    axes.imshow(image, extent=extent, interpolation="none", aspect="auto")


def _draw_inset(
    axes: Axes, image: np.ndarray, center: tuple[float, float], corner: tuple[float, float]
) -> None:
    """Draw an inset at its top left ``corner``, with lines to the region around ``center``."""
    _draw_image(axes, image, *corner, _INSET_WIDTH, _INSET_WIDTH)
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])  # clockwise from the top left
    region = center + ZOOM_REGION_WIDTH * (square - 0.5)
    frame = corner + _INSET_WIDTH * square
    for outline in (region, frame):
        axes.add_artist(Line2D(*outline.T, **_INSET_LINE_STYLE))
    for ends in ((region[3], frame[0]), (region[2], frame[1])):
        axes.add_artist(Line2D(*np.transpose(ends), alpha=0.4, **_INSET_LINE_STYLE))


def _draw_text(axes: Axes, x: float, y: float, text: str, **style: Any) -> None:
    """Draw centered text literally, replacing characters that cannot be encoded."""
    defaults: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 7.5}
    axes.text(x, y, text.encode(errors="replace").decode(), parse_math=False, **defaults | style)


def _draw_colorbar(
    figure: Figure, bounds: tuple[float, float, float, float], max_error: float, label: str
) -> None:
    """Draw the error scale at ``bounds``: left, bottom, width and height in figure fractions."""
    scale = ScalarMappable(Normalize(0, max_error), _ERROR_COLORMAP)
    colorbar = figure.colorbar(
        scale, figure.add_axes(bounds), orientation="horizontal", extend="max"
    )
    colorbar.set_label(label, fontsize=7)
    colorbar.set_ticks([0, max_error / 2, max_error])
    colorbar.ax.tick_params(labelsize=6, length=2)
