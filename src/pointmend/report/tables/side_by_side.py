"""Tables whose columns are evaluations, such as splits, or the values of a config key."""

from collections.abc import Mapping
from typing import NamedTuple

from pointmend.report.captions import (
    capitalize,
    describe_dataset,
    describe_evaluation,
    describe_seeds,
    get_format,
    typeset_heading,
)
from pointmend.report.comparison import Comparison, RowScores
from pointmend.report.layout import Layout
from pointmend.report.series import Series
from pointmend.report.tables.base import (
    Column,
    Table,
    build_label_column,
    join_sentences,
    rename_columns,
)
from pointmend.report.tables.scores import (
    collect_quoted_texts,
    describe_direction,
    describe_inputs,
    format_print_heading,
    format_score_cells,
    list_quoted_labels,
)


class _Section(NamedTuple):
    """The scores under one heading, by the label of each row."""

    key: str
    heading: str
    comparison: Comparison
    entries: Mapping[str, RowScores]
    has_quotes: bool = True


def _build_column(section: _Section, score_name: str, labels: list[str], layout: Layout) -> Column:
    """Build the column of one score in one section."""
    entries = [section.entries.get(label) for label in labels]
    statistics = [entry.scores.get(score_name) if entry else None for entry in entries]
    score_format = get_format(score_name, section.comparison, layout)
    quoted = collect_quoted_texts(section.comparison, lambda row: row.scores.get(score_name))
    return Column(
        score_name,
        score_format.heading,
        format_print_heading(score_format),
        format_score_cells(entries, statistics, score_name, score_format),
        quoted if section.has_quotes else {},
        caption=describe_inputs(list(section.entries.values())),
    )


def _build_section_columns(section: _Section, labels: list[str], layout: Layout) -> list[Column]:
    """Build the columns of the scores that the user selected, or else of the headline score."""
    names = [section.comparison.headline]
    names += [name for entry in section.entries.values() for name in entry.scores]
    columns = [_build_column(section, name, labels, layout) for name in dict.fromkeys(names)]
    return layout.select_columns(columns) or columns[:1]


def _build_table(
    name: str,
    title: str,
    subject: str,
    sections: list[_Section],
    labels: list[str],
    layout: Layout,
    group: str = "",
) -> Table:
    """Build a table with a column for each section, or a group of them for several scores."""
    sections = layout.select_columns(sections) or sections
    column_lists = [_build_section_columns(section, labels, layout) for section in sections]
    has_one_score = len({column.heading for items in column_lists for column in items}) == 1
    columns = []
    for section, section_columns in zip(sections, column_lists, strict=True):
        if has_one_score:
            heading = section.heading
            column = section_columns[0]._replace(key=section.key, heading=heading, group=group)
            columns.append(column._replace(print_heading=capitalize(heading)))
        else:
            heading = layout.get_heading(section.key, capitalize(section.heading))
            columns += [column._replace(group=heading) for column in section_columns]

    caption = [f"Results {subject}."]
    if has_one_score:
        score_format = get_format(column_lists[0][0].key, sections[0].comparison, layout)
        caption = [f"{typeset_heading(score_format)} {subject}.", describe_direction(score_format)]
    caption.append(describe_seeds(entry for item in sections for entry in item.entries.values()))
    quoted_labels = (label for item in sections for label in list_quoted_labels(item.comparison))
    columns = rename_columns([build_label_column(labels, quoted_labels), *columns], layout)
    return Table(name, title, join_sentences(caption), "", columns)


def build_split_table(
    comparisons: list[Comparison], name: str, labels: list[str], layout: Layout
) -> Table:
    """Build a table with a column for each evaluation.

    Args:
        comparisons: The evaluations.
        name: The table's name.
        labels: Of all rows of the report, in their order.
        layout: The choice of evaluations and scores.

    Returns:
        The table.
    """
    names = [comparison.name for comparison in comparisons]
    sections = []
    for comparison in comparisons:
        needs_dataset = names.count(comparison.name) > 1 or comparison.name == comparison.dataset
        heading = describe_evaluation(comparison, layout) if needs_dataset else comparison.name
        entries = {entry.row.label.text: entry for entry in comparison.entries}
        sections.append(_Section(heading, heading, comparison, entries))
    labels = [label for label in labels if any(label in item.entries for item in sections)]
    datasets = dict.fromkeys(describe_dataset(comparison, layout) for comparison in comparisons)
    subject = f"on {' and '.join(datasets)}"
    return _build_table(name, "Scores by evaluation", subject, sections, labels, layout)


def build_series_table(series: Series, name: str, layout: Layout) -> Table:
    """Build a table with a row for each line of a series, and a column for each value.

    Args:
        series: The scores.
        name: The table's name.
        layout: The choice of values and scores.

    Returns:
        The table.
    """
    sections = []
    for value, label, comparison in series.positions:
        entries = {name: line[value] for name, line in series.lines.items() if value in line}
        key = label.replace(",", "")
        sections.append(_Section(key, label, comparison, entries, series.spans_evaluations))
    title = f"Scores on {series.comparison.name} ({series.comparison.dataset}), by {series.key}"
    subject = f"on {describe_evaluation(series.comparison, layout)}"
    group = layout.get_heading(series.key, series.key)
    return _build_table(name, title, subject, sections, list(series.lines), layout, group)
