"""A scene before and after completion, with a color for each object."""

import numpy as np
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure

from pointmend.geometry.frames import build_basis_from_z_axis
from pointmend.structures import PointCloud
from pointmend.structures.similarity import build_rotation_matrix

# In pixels.
_WIDTH = 480
_HEIGHT = 360
_SPLAT_SIZE = 3

_BACKGROUND_GRAY = 0.88  # for points that belong to no object
_FIRST_HUE = 0.58
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_COLOR_VALUES = (0.7, 0.95, 0.85)  # in HSV; they separate objects of similar hues
_CAMERA_TILT = 1.0  # in radians from the vertical
_FRAMED_QUANTILES = (0.002, 0.998)
_FRAMED_FRACTION = 0.82  # of a panel that the objects fill


def colorize_objects(labels: np.ndarray, is_filled: np.ndarray) -> np.ndarray:
    """Give each object its own color, paler where it is filled, and the surroundings gray.

    Args:
        labels: Each point's object from 1, or 0 for the surroundings, ``(N,)``.
        is_filled: ``(N,)``.

    Returns:
        RGB from 0 to 1, ``(N, 3)``.
    """
    # Steps of the golden ratio never repeat a hue, and keep consecutive labels far apart.
    hues = (_FIRST_HUE + _GOLDEN_RATIO * (labels - 1)) % 1
    values = np.take(_COLOR_VALUES, labels, mode="wrap")
    colors = hsv_to_rgb(np.stack([hues, np.where(is_filled, 0.45, 0.85), values], 1))
    colors[labels == 0] = _BACKGROUND_GRAY
    return colors


def _splat_points(points: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Render ``points``, ``(N, 3)`` as column, row and z toward the viewer, to ``(H, W, 3)``.

    Pixels at depth discontinuities are darkened, which shows shapes without normals.
    """
    limits = (_WIDTH - _SPLAT_SIZE, _HEIGHT - _SPLAT_SIZE)
    is_inside = ((points[:, :2] >= 0) & (points[:, :2] < limits)).all(1)
    back_to_front = np.flatnonzero(is_inside)[points[is_inside, 2].argsort()]
    indices = back_to_front.repeat(_SPLAT_SIZE**2)
    row_offsets, column_offsets = np.divmod(np.arange(len(indices)) % _SPLAT_SIZE**2, _SPLAT_SIZE)
    rows = points[indices, 1].astype(int) + row_offsets
    columns = points[indices, 0].astype(int) + column_offsets
    image = np.ones((_HEIGHT, _WIDTH, 3))
    image[rows, columns] = colors[indices]
    depth = np.full((_HEIGHT, _WIDTH), np.nan)
    depth[rows, columns] = points[indices, 2]
    depth_jumps = sum(np.nan_to_num(np.abs(np.roll(depth, 2, axis) - depth)) for axis in (0, 1))
    return image * (1 - 0.45 * np.tanh(depth_jumps / 14))[..., None]


def _project_to_pixels(points: np.ndarray, azimuth: float, is_framed: np.ndarray) -> np.ndarray:
    """Project z-up ``points``, ``(N, 3)``, so that those in ``is_framed`` fill the panel."""
    rotated = points @ build_rotation_matrix("z", azimuth)
    rotated = rotated @ build_rotation_matrix("x", _CAMERA_TILT) * (1, -1, 1)
    low, high = np.quantile(rotated[is_framed], _FRAMED_QUANTILES, axis=0)
    scale = _FRAMED_FRACTION * min((_WIDTH, _HEIGHT) / (high - low)[:2])
    return (rotated - (low + high) / 2) * scale + (_WIDTH / 2, _HEIGHT / 2, 0)


def draw_scene(cloud: PointCloud, up: np.ndarray, turn: float = 2.3) -> Figure:
    """Draw a scene's scan from the sensor's side, and the scan and its completion from another.

    Each object has its own color, and filled points are paler than measured ones.

    Args:
        cloud: The cloud of a ``complete_scene`` result, with the attributes ``object`` and
            ``measured``.
        up: The up direction, ``(3,)``, as in ``Segmentation.survey``.
        turn: The azimuth from the sensor's side to the other side, in radians.

    Returns:
        A figure with three panels.
    """
    object_ids = cloud.attributes["object"]
    is_measured = cloud.attributes["measured"]
    colors = colorize_objects(object_ids, ~is_measured)

    is_framed = object_ids > 0 if object_ids.any() else is_measured
    center = np.median(cloud.points[is_framed], axis=0)
    basis = build_basis_from_z_axis(up)
    points = (cloud.points - center) @ basis
    sensor = (1, 1, 0) if cloud.viewpoint is None else (cloud.viewpoint - center) @ basis
    sensor_azimuth = np.arctan2(sensor[1], sensor[0]) + np.pi / 2

    panels = [
        ("scan", 0, is_measured),
        ("scan, from behind", turn, is_measured),
        ("completed, from behind", turn, np.ones(len(cloud), bool)),
    ]
    figure = Figure(figsize=(3 * _WIDTH / 100, _HEIGHT / 100 + 0.3), layout="constrained")
    for axes, (title, angle, is_drawn) in zip(figure.subplots(1, 3), panels, strict=True):
        pixels = _project_to_pixels(points, sensor_azimuth + angle, is_framed)
        axes.imshow(_splat_points(pixels[is_drawn], colors[is_drawn]))
        axes.set_title(title)
        axes.set_axis_off()
    return figure
