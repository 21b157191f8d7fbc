"""Completed cars, drawn at their positions in a lidar scan."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from pointmend.structures.box import Box

Car = tuple[str, Box, np.ndarray, np.ndarray, np.ndarray]
_BOX_OUTLINE = [0, 1, 2, 3, 0, 4, 5, 1, 5, 6, 2, 6, 7, 3, 7, 4]  # corner indices, along all edges


def draw_cars(cars: Sequence[Car]) -> Figure:
    """Draw a row for each car, with a top view and a side view in the lidar's coordinates.

    Args:
        cars: For each car, its name, its box, and three clouds: the scan, the surrounding points
            and the completion. The clouds are ``(N, 3)``, in meters with z up.

    Returns:
        The figure.
    """
    figure = Figure(figsize=(12, 4.2 * len(cars)), layout="constrained")
    grid = figure.subplots(len(cars), 2, squeeze=False)
    for row, (name, box, scan, surroundings, completed) in zip(grid, cars, strict=True):
        length_axis = int(abs(np.sin(box.yaw)) > abs(np.cos(box.yaw)))
        for axes, plane in zip(row, ([0, 1], [length_axis, 2]), strict=True):
            axes.scatter(*surroundings[:, plane].T, 5, "0.65", lw=0, label="sweep")
            axes.scatter(*completed[:, plane].T, 3, "tab:blue", lw=0, alpha=0.6, label="completed")
            axes.scatter(*scan[:, plane].T, 12, "tab:red", lw=0, label="scan")
            axes.plot(*box.corners()[_BOX_OUTLINE][:, plane].T, "k", lw=0.6)
            axes.set(aspect=1, xlabel=f"{'xyz'[plane[0]]}, m", ylabel=f"{'xyz'[plane[1]]}, m")
        row[0].set_title(name, parse_math=False)
    grid[0, 0].legend(markerscale=2)
    return figure
