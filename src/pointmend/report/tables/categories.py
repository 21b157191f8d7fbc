"""The table of one score, with its mean and a column for each category."""

from pointmend.report.captions import (
    capitalize,
    describe_evaluation,
    describe_seeds,
    get_format,
    typeset_heading,
)
from pointmend.report.comparison import GROUP_MEAN_PREFIX, Comparison
from pointmend.report.layout import Layout
from pointmend.report.tables.base import (
    Column,
    Table,
    build_label_column,
    choose_columns,
    join_sentences,
    rename_columns,
)
from pointmend.report.tables.scores import (
    collect_quoted_texts,
    describe_direction,
    describe_inputs,
    format_score_cells,
    list_quoted_labels,
)

_MEAN_KEY = "mean"


def _group_categories(comparison: Comparison, categories: list[str]) -> dict[str, str]:
    """Map each category to its group, or to an empty string. A group ends with its mean."""
    groups: dict[str, str] = {}
    for entry in comparison.entries:
        for group, results in entry.first_evaluation.results.get("per_group", {}).items():
            groups |= dict.fromkeys([*results["categories"], GROUP_MEAN_PREFIX + group], group)
    grouped = {category: group for category, group in groups.items() if category in categories}
    return {category: "" for category in categories if category not in groups} | grouped


def _build_category_column(
    comparison: Comparison, score_name: str, category: str, group: str, layout: Layout
) -> Column:
    """Build the column of one category, or of the mean of a group."""
    entries = comparison.entries
    statistics = [entry.category_scores[score_name].get(category) for entry in entries]
    score_format = get_format(score_name, comparison, layout)
    cells = format_score_cells(entries, statistics, score_name, score_format)
    quoted = {}
    if score_name == comparison.headline:
        quoted = collect_quoted_texts(comparison, lambda row: row.category_scores.get(category))
    heading = _MEAN_KEY if group and category == GROUP_MEAN_PREFIX + group else category
    return Column(category, heading, capitalize(heading), cells, quoted, capitalize(group))


def build_category_table(
    comparison: Comparison, score_name: str, name: str, layout: Layout
) -> Table | None:
    """Build the table.

    Args:
        comparison: The scores.
        score_name: The headline score, or ``"f_score"``.
        name: The table's name.
        layout: The choice of columns.

    Returns:
        The table, or None if no row has scores by category.
    """
    entries = comparison.entries
    is_headline = score_name == comparison.headline
    quoted_rows = comparison.quoted_rows if is_headline else []
    categories = [category for entry in entries for category in entry.category_scores[score_name]]
    categories += [category for row in quoted_rows for category in row.category_scores]
    if not categories:
        return None

    score_format = get_format(score_name, comparison, layout)
    means = [entry.scores.get(score_name) for entry in entries]
    mean_cells = format_score_cells(entries, means, score_name, score_format)
    quoted_means = collect_quoted_texts(comparison, lambda row: row.scores.get(score_name))
    columns = [Column(_MEAN_KEY, _MEAN_KEY, "Mean", mean_cells, quoted_means)]
    columns += [
        _build_category_column(comparison, score_name, category, group, layout)
        for category, group in _group_categories(comparison, categories).items()
    ]
    label_column = build_label_column(
        (entry.row.label.text for entry in entries),
        list_quoted_labels(comparison) if is_headline else (),
    )
    subject = describe_evaluation(comparison, layout)
    caption = [
        f"{typeset_heading(score_format)} by category on {subject}.",
        describe_direction(score_format),
        f"The mean is over {comparison.convention['average']}.",
        describe_seeds(entries),
        describe_inputs(entries),
    ]
    title = f"Scores on {comparison.name} ({comparison.dataset}), "
    title += "by category" if is_headline else "F-score by category"
    columns = rename_columns([label_column, *choose_columns(columns, layout)], layout)
    return Table(name, title, join_sentences(caption), "", columns)
