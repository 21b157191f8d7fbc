"""The list of a report's tables."""

from pathlib import Path

from pointmend.report.comparison import Comparison
from pointmend.report.file_names import make_unique_stems, name_series
from pointmend.report.labels import format_common_config
from pointmend.report.layout import Layout
from pointmend.report.rows import Row
from pointmend.report.series import Series
from pointmend.report.tables.base import Cell, Column, Table, build_label_column, join_sentences
from pointmend.report.tables.categories import build_category_table
from pointmend.report.tables.side_by_side import build_series_table, build_split_table
from pointmend.report.tables.summary import build_summary_table


def _build_unfinished_table(rows: list[Row], root: Path) -> Table | None:
    """List the jobs that have failed or not finished, if there are any."""
    jobs = [(row, run) for row in rows for run in row.runs if run.failure]
    if not jobs:
        return None
    directories = [Cell(str(run.directory.relative_to(root))) for _, run in jobs]
    columns = [
        build_label_column(row.label.text for row, _ in jobs),
        Column("directory", "Directory", "Directory", directories),
        Column("state", "State", "State", [Cell(str(run.failure)) for _, run in jobs]),
    ]
    caption = "What these jobs have not finished is missing from the tables."
    return Table(None, "Unfinished jobs", caption, "", columns, is_numeric=False)


def _select_splits(comparisons: list[Comparison], all_series: list[Series]) -> list[Comparison]:
    """Select the scored evaluations, without validation and those that only a series needs."""
    series_ids = {
        id(position.comparison)
        for series in all_series
        if series.spans_evaluations
        for position in series.positions
    }
    return [
        comparison
        for comparison in comparisons
        if comparison.name != "val" and any(entry.scores for entry in comparison.entries)
        if comparison.name in ("test", "novel") or id(comparison) not in series_ids
    ]


def build_tables(
    comparisons: list[Comparison],
    all_series: list[Series],
    rows: list[Row],
    layout: Layout,
    root: Path,
) -> list[Table]:
    """Build all tables of a report.

    Args:
        comparisons: The result of ``compare_rows``.
        all_series: The series that are plotted.
        rows: All rows of the report.
        layout: The choice of columns and headings.
        root: The directory to which the paths of unfinished jobs are relative.

    Returns:
        The unfinished jobs, the evaluations side by side, and then each comparison's summary and
        category tables. Their names are distinct.
    """
    tables: list[Table | None] = []
    splits = _select_splits(comparisons, all_series)
    if len(splits) > 1:
        tables.append(build_split_table(splits, "splits", [row.label.text for row in rows], layout))
    for series in all_series:
        if series.spans_evaluations or len(series.lines) > 1:  # or it would repeat the summary
            tables.append(build_series_table(series, name_series(series), layout))
    common_config = format_common_config([row.explicit_config for row in rows])
    for comparison in comparisons:
        name = comparison.name
        headline = comparison.headline
        tables.append(build_summary_table(comparison, name, layout, common_config))
        tables.append(build_category_table(comparison, headline, f"{name}_categories", layout))
        if name != "val":
            tables.append(build_category_table(comparison, "f_score", f"{name}_f_score", layout))

    score_tables = list(filter(None, tables))
    stems = make_unique_stems(str(table.name) for table in score_tables)
    title = f"{layout.title.rstrip('.')}." if layout.title else ""
    tables = [
        table._replace(name=stem, caption=join_sentences([title, table.caption]))
        for table, stem in zip(score_tables, stems, strict=True)
    ]
    return list(filter(None, [_build_unfinished_table(rows, root), *tables]))
