"""``report.csv``, which holds the unscaled scores."""

import csv
from io import StringIO
from typing import Any

from pointmend.evaluation.results import escape_csv_cell
from pointmend.report.comparison import Comparison, RowScores
from pointmend.report.quotes.matching import QuotedRow
from pointmend.report.rows import Row
from pointmend.report.tables.costs import collect_costs

_DIFFERENCE_COLUMNS = ("difference", "difference_low", "difference_high")

_Record = dict[str, Any]  # the values of one line, by column


def _start_record(label: str, state: str, comparison: Comparison) -> _Record:
    """Return the columns that identify a line."""
    return {
        "run": escape_csv_cell(label),
        "state": state,
        "evaluation": escape_csv_cell(comparison.name),
        "dataset": escape_csv_cell(comparison.dataset),
    }


def _build_measured_record(entry: RowScores, comparison: Comparison) -> _Record:
    """Return the line of a row that was scored here."""
    record = _start_record(entry.row.label.text, "finished", comparison)
    record["config"] = escape_csv_cell(entry.row.config_label)
    record["seeds"] = entry.seed_count
    record["samples"] = entry.sample_count
    record["convention"] = comparison.convention["name"]
    record["headline"] = comparison.headline
    for name, statistics in entry.scores.items():
        record[name] = statistics.mean
        record[f"{name}_std"] = statistics.std
    interval = entry.baseline_difference or (None, None, None)
    record.update(zip(_DIFFERENCE_COLUMNS, interval, strict=True))
    record["inputs"] = entry.input_group
    record.update(collect_costs(entry.row))
    record["published"] = next(iter(entry.published_scores), None)
    for difficulty, statistics in entry.difficulty_scores.items():
        record[f"difficulty/{difficulty}"] = statistics.mean
    for category, statistics in entry.category_scores[comparison.headline].items():
        record[f"category/{category}"] = statistics.mean
    return record


def _build_quoted_record(row: QuotedRow, comparison: Comparison) -> _Record:
    """Return the line of a quoted row."""
    record = _start_record(row.label, "quoted", comparison)
    for name, value in row.scores.items():
        record[name] = value.unscaled
    for category, value in row.category_scores.items():
        record[f"category/{category}"] = value.unscaled
    record["source"] = escape_csv_cell(row.source)
    return record


def render_csv(comparisons: list[Comparison], rows: list[Row]) -> str:
    """Render a report as CSV.

    Args:
        comparisons: The result of ``compare_rows``.
        rows: All rows of the report.

    Returns:
        One line for each measured or quoted row of each comparison, and for each unfinished job.
    """
    records = []
    for comparison in comparisons:
        records += [_build_measured_record(entry, comparison) for entry in comparison.entries]
        records += [_build_quoted_record(row, comparison) for row in comparison.quoted_rows]
    records += [
        {"run": escape_csv_cell(row.label.text), "state": run.failure}
        for row in rows
        for run in row.runs
        if run.failure
    ]
    columns = dict.fromkeys(column for record in records for column in record)
    buffer = StringIO()
    writer = csv.DictWriter(buffer, list(columns))
    writer.writeheader()
    writer.writerows(records)
    return buffer.getvalue()
