"""What a report's figures show."""

from unittest import mock

import numpy as np

from pointmend.experiments.runs.figure_clouds import FigureClouds
from pointmend.report import FigureOptions, TableOptions
from pointmend.report.comparison import compare_rows
from pointmend.report.figures import qualitative
from pointmend.report.figures.sweep_plot import draw_sweep_plot
from pointmend.report.layout import Layout
from pointmend.report.rows import group_rows
from pointmend.report.runs import find_runs
from pointmend.report.series import build_sweep_series, choose_sweep_key
from tests.report.helpers import write_run


def compare_runs(directory):
    rows = group_rows(find_runs(directory))
    (comparison,) = compare_rows(rows, rows[0])
    return rows, comparison, Layout(TableOptions(), rows)


def test_rows_with_different_inputs_each_follow_their_own_input(tmp_path):
    for name, scan_error in (("a", 0.1), ("b", 0.2), ("c", 0.1)):
        write_run(tmp_path / name, f"model={name}", scan_error=scan_error)
    _, comparison, layout = compare_runs(tmp_path)

    def load_clouds(entry):
        scan = np.full((2, 3), entry.first_evaluation.samples.scan_errors[0])
        return {"chair/0.5": FigureClouds(scan, np.zeros((2, 3)), np.ones((2, 3)))}

    with (
        mock.patch.object(qualitative, "load_stored_clouds", load_clouds),
        mock.patch.object(qualitative, "draw_comparison") as draw,
    ):
        qualitative.draw_qualitative_figure(comparison, FigureOptions(), layout)
    (row,), titles, _ = draw.call_args.args
    assert titles == ("Input", "a", "c", "Input", "b", "Ground truth")
    assert [panel.points[0, 0] for panel in row.panels] == [0.1, 0, 0, 0.2, 0, 1]


def test_plot_of_ratio_grid_has_ratios_on_its_axis_and_names_in_its_legend(tmp_path):
    for model in ("sfa_rfa", "sfa_glfa"):
        for variant, count in (("published", 4), ("ratio_4_0", 0), ("ratio_1_3", 6)):
            overrides = f"ablation=sfa_ratio model={model} variant={variant}"
            config = {"model": {"name": model, "missing_branches": count}}
            write_run(tmp_path / f"{model}{count}", overrides, (count + 1) / 1000, config)
    rows, comparison, layout = compare_runs(tmp_path)
    series = build_sweep_series(comparison, choose_sweep_key(rows, None))
    (axes,) = draw_sweep_plot(series, layout)[0].axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["4:0", "2:2", "1:3"]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["SFA-RFA", "SFA-GLFA"]
    np.testing.assert_allclose(axes.lines[0].get_ydata().astype(float), [1.5, 7.5, 10.5])


def test_robustness_plot_has_line_for_each_checkpoint_without_ticks_of_its_training(tmp_path):
    for model in ("sfa_rfa", "sfa_glfa"):
        training = write_run(
            tmp_path / model, f"ablation=sfa_ratio model={model} variant=published"
        )
        for noise in (0, 2):
            overrides = f"ckpt={training}/checkpoints/best.ckpt data.corruption.noise={noise}"
            config = {"split": "test", "plot": {"x": "data.corruption.noise"}}
            write_run(tmp_path / "noise" / f"{model}{noise}", overrides, config=config)
    rows, comparison, _ = compare_runs(tmp_path / "noise")
    series = build_sweep_series(comparison, choose_sweep_key(rows, None))
    assert [position.label for position in series.positions] == ["0", "2"]
    assert list(series.lines) == ["SFA-RFA, 2:2", "SFA-GLFA, 2:2"]
