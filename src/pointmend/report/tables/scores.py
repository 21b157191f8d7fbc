"""Columns of scores, in which the best of each set of comparable rows is marked."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from pointmend.evaluation.formatting import ScoreFormat
from pointmend.metrics.scores import STOCHASTIC_SCORE_NAMES
from pointmend.report.captions import typeset_heading
from pointmend.report.comparison import Comparison, RowScores
from pointmend.report.quotes.matching import QuotedRow, TableValue
from pointmend.report.statistics import SeedStatistics
from pointmend.report.tables.base import Cell, QuotedLabel

MISSING_CELL = Cell("-")


def format_score_cells(
    entries: Sequence[RowScores | None],
    statistics: Sequence[SeedStatistics | None],
    score_name: str,
    score_format: ScoreFormat,
) -> list[Cell]:
    """Format one score of each row.

    Only rows that scored the same inputs compete, and among them those with the most samples.

    Args:
        entries: Rows of one comparison. None for a row that it lacks.
        statistics: The score of each, if it has one.
        score_name: Its name.
        score_format: How it is displayed.

    Returns:
        One cell for each row. All whose means round to the best one are marked.
    """
    cells = [MISSING_CELL] * len(entries)
    competitors = defaultdict(list)
    for index, (entry, value) in enumerate(zip(entries, statistics, strict=True)):
        if entry is None or value is None:
            continue
        text = score_format.format_value(value.mean)
        if math.isfinite(value.mean):
            results = entry.first_evaluation.results
            completions = results.get("completions") if score_name in STOCHASTIC_SCORE_NAMES else 1
            competitors[entry.input_group, completions].append((entry.sample_count, text, index))
        if value.std is not None:
            text += f" ± {score_format.format_value(value.std)}"
        cells[index] = Cell(text)

    select_best = max if score_format.higher_is_better else min
    for group in competitors.values():
        max_count = max(sample_count for sample_count, _, _ in group)
        means = {index: float(text) for count, text, index in group if count == max_count}
        best_mean = select_best(means.values())
        for index, mean in means.items():
            cells[index] = cells[index]._replace(is_best=len(means) > 1 and mean == best_mean)
    return cells


def collect_quoted_texts(
    comparison: Comparison, get_value: Callable[[QuotedRow], TableValue | None]
) -> dict[QuotedLabel, str]:
    """Collect one value of each quoted row that has it.

    Args:
        comparison: Holds the quoted rows.
        get_value: Selects the value from a row.

    Returns:
        The texts, for ``Column.quoted``.
    """
    values = ((row, get_value(row)) for row in comparison.quoted_rows)
    return {QuotedLabel(row.label, row.source): value.text for row, value in values if value}


def list_quoted_labels(comparison: Comparison) -> list[QuotedLabel]:
    """List the labels of a comparison's quoted rows."""
    return [QuotedLabel(row.label, row.source) for row in comparison.quoted_rows]


def format_print_heading(score_format: ScoreFormat) -> str:
    """Return the heading of a score in LaTeX, with an arrow in the direction of improvement."""
    return f"{typeset_heading(score_format)} {'↑' if score_format.higher_is_better else '↓'}"


def describe_direction(score_format: ScoreFormat) -> str:
    """Return the sentence that states the direction of improvement."""
    return "Higher is better." if score_format.higher_is_better else "Lower is better."


def describe_inputs(entries: Sequence[RowScores]) -> str:
    """Return a sentence if the rows of one column scored different inputs, and otherwise none."""
    groups = {entry.input_group for entry in entries}
    if len(groups) < 2:
        return ""
    if len(groups) == len(entries):
        return "Each row scored different inputs."
    return "Rows scored different inputs, and are compared only with those that scored the same."
