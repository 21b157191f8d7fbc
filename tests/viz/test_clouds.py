"""Grids of clouds, and writing figures."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from pointmend.errors import InputError
from pointmend.viz import draw_clouds, save_figure


@pytest.mark.parametrize("across", [False, True])
def test_draw_clouds_keeps_each_cloud_in_its_cell_with_one_scale_per_row(across):
    cloud = np.random.default_rng(0).random((2000, 3))
    with_outlier = np.concatenate([cloud, [[3, 0, 0]]])
    rows = [
        {"a": scale * with_outlier, "$b^$": scale * cloud / 2, "c": scale * cloud}
        for scale in (1, 9)
    ]
    figure = draw_clouds(rows, ["first", "second"], across)
    figure.draw_without_rendering()  # raises if a title is parsed as a formula

    positions = [np.asarray(scatter.get_offsets()) for scatter in figure.axes[0].collections]
    cells = [np.unique(np.abs(points).astype(int), axis=0).tolist() for points in positions]
    assert cells == [
        [[row, column] if across else [column, row]] for row in range(2) for column in range(3)
    ]
    heights = [np.ptp(points[:, 1]) for points in positions]
    assert heights == pytest.approx(heights[0] * np.array([1, 0.5, 1] * 2))


@pytest.mark.parametrize(("suffix", "magic_bytes"), [("PDF", b"%PDF"), ("png", b"\x89PNG")])
def test_save_figure_uses_format_of_suffix(tmp_path, suffix, magic_bytes):
    save_figure(Figure(), f"{tmp_path}/x.{suffix}")
    assert (tmp_path / f"x.{suffix}").read_bytes().startswith(magic_bytes)


def test_save_figure_with_unknown_suffix_raises_input_error(tmp_path):
    with pytest.raises(InputError, match=r"x\.doc: the suffix"):
        save_figure(Figure(), tmp_path / "x.doc")
