"""A stub for matplotlib's rendering, which takes most of a tiny run's time."""

from contextlib import contextmanager
from unittest import mock

from matplotlib.figure import Figure


@contextmanager
def skip_drawing():
    """Write empty files instead of figures, for tests that inspect none. Captions are real."""
    with (
        mock.patch.object(Figure, "savefig", lambda _, path, **__: path.touch()),
        mock.patch(
            "pointmend.experiments.runs.samples.draw_completions", lambda *_, **__: Figure()
        ),
        mock.patch("pointmend.report.figures.qualitative.draw_comparison", lambda *_: Figure()),
        mock.patch("pointmend.report.figures.stages.draw_stages", lambda *_: Figure()),
    ):
        yield
