"""The table of each row's mean scores and costs in one evaluation."""

from collections.abc import Iterator

from pointmend.evaluation.formatting import DIFFICULTY_HEADINGS, ScoreFormat
from pointmend.metrics import Convention
from pointmend.metrics.scores import STOCHASTIC_SCORE_NAMES
from pointmend.report.captions import (
    describe_evaluation,
    describe_seeds,
    get_format,
    typeset_heading,
)
from pointmend.report.comparison import Comparison, RowScores
from pointmend.report.layout import Layout
from pointmend.report.tables.base import (
    Cell,
    Column,
    Table,
    build_label_column,
    choose_columns,
    join_sentences,
    rename_columns,
)
from pointmend.report.tables.costs import build_cost_columns
from pointmend.report.tables.scores import (
    MISSING_CELL,
    collect_quoted_texts,
    describe_inputs,
    format_print_heading,
    format_score_cells,
    list_quoted_labels,
)

_DIFFERENCE_HEADING = "Against baseline [95%]"
_MEAN_OF_DIFFICULTIES_HEADING = "CD-Avg"
_INCONCLUSIVE_MARK = "(?)"
_SCORING_NOTES = {
    "points": "Outputs have {:,} points.",
    "target_points": "Targets have {:,} points.",
    "stage": "The stage {} is scored.",
}


def build_summary_table(
    comparison: Comparison, name: str, layout: Layout, common_config: str
) -> Table:
    """Build the table.

    Args:
        comparison: The scores.
        name: The table's name.
        layout: The choice of columns.
        common_config: The config values that all rows have.

    Returns:
        The table.
    """
    entries = comparison.entries
    value_columns = [
        *_build_count_columns(entries),
        *_build_score_columns(comparison, layout),
        *_build_reference_columns(comparison, layout),
        *build_cost_columns([entry.row for entry in entries]),
    ]
    labels = (entry.row.label.text for entry in entries)
    label_column = build_label_column(labels, list_quoted_labels(comparison))
    caption = [
        f"Results on {describe_evaluation(comparison, layout)}.",
        *_describe_scoring(comparison),
        describe_seeds(entries),
        describe_inputs(entries),
    ]
    notes = [f"All runs: {common_config}." if common_config else ""]
    notes += _describe_convention(comparison, layout)
    return Table(
        name,
        f"Scores on {comparison.name} ({comparison.dataset})",
        join_sentences(caption),
        join_sentences(notes),
        rename_columns([label_column, *choose_columns(value_columns, layout)], layout),
    )


def _format_count(count: int, total: int) -> Cell:
    """Format a count, with the total if it is incomplete."""
    return Cell(f"{count}" if count == total else f"{count} of {total}")


def _build_count_columns(entries: list[RowScores]) -> Iterator[Column]:
    """Build the column of seeds, and that of samples if they differ or some are missing."""
    seed_cells = [
        _format_count(entry.seed_count, len({run.seed_key for run in entry.row.runs}))
        for entry in entries
    ]
    yield Column("seeds", "Seeds", None, seed_cells)
    missing_counts = [
        len(entry.first_evaluation.results.get("missing_samples", ())) for entry in entries
    ]
    if len({entry.sample_count for entry in entries}) > 1 or any(missing_counts):
        sample_cells = [
            _format_count(entry.sample_count, entry.sample_count + missing_count)
            for entry, missing_count in zip(entries, missing_counts, strict=True)
        ]
        yield Column("samples", "Samples", "Samples", sample_cells)


def _build_score_column(comparison: Comparison, name: str, layout: Layout) -> Column:
    """Build the column of one mean score."""
    entries = comparison.entries
    score_format = get_format(name, comparison, layout)
    statistics = [entry.scores.get(name) for entry in entries]
    caption = ""
    if name in STOCHASTIC_SCORE_NAMES:
        counts = {entry.first_evaluation.results.get("completions", 0) for entry in entries} - {0}
        caption = f"Each scan has {' or '.join(map(str, sorted(counts)))} sampled completions."
    return Column(
        name,
        score_format.heading,
        format_print_heading(score_format),
        format_score_cells(entries, statistics, name, score_format),
        collect_quoted_texts(comparison, lambda row: row.scores.get(name)),
        caption=caption,
    )


def _build_score_columns(comparison: Comparison, layout: Layout) -> list[Column]:
    """Build a column for each score. With difficulties, they start with ShapeNet-55's row."""
    entries = comparison.entries
    headline = comparison.headline
    difficulties = dict.fromkeys(name for entry in entries for name in entry.difficulty_scores)
    score_names = [headline, "f_score"] if difficulties else [headline]
    score_names += [name for entry in entries for name in entry.scores]
    score_names += [name for row in comparison.quoted_rows for name in row.scores]
    columns = [_build_score_column(comparison, name, layout) for name in dict.fromkeys(score_names)]
    if not difficulties:
        return columns

    score_format = get_format(headline, comparison, layout)
    caption = (
        f"{', '.join(DIFFICULTY_HEADINGS.values())}: {typeset_heading(score_format)} on simple, "
        f"moderate and hard inputs; {_MEAN_OF_DIFFICULTIES_HEADING} is their mean."
    )
    difficulty_columns = []
    for difficulty in difficulties:
        heading = DIFFICULTY_HEADINGS.get(difficulty, difficulty)
        statistics = [entry.difficulty_scores.get(difficulty) for entry in entries]
        cells = format_score_cells(entries, statistics, headline, score_format)
        difficulty_columns.append(
            Column(difficulty, heading, f"{heading} ↓", cells, caption=caption)
        )
    # Beside a row of one difficulty, the column is not always a mean.
    if all(entry.difficulty_scores for entry in entries):
        heading = _MEAN_OF_DIFFICULTIES_HEADING
        columns[0] = columns[0]._replace(
            heading=heading, print_heading=f"{heading} ↓", caption=caption
        )
    return difficulty_columns + columns


def _build_reference_columns(comparison: Comparison, layout: Layout) -> Iterator[Column]:
    """Build the columns that relate the headline score to the baseline's and the authors'."""
    entries = comparison.entries
    score_format = get_format(comparison.headline, comparison, layout)
    if any(entry.baseline_difference for entry in entries):
        cells = [_format_difference(entry, comparison, score_format) for entry in entries]
        caption = (
            f"The difference in {typeset_heading(score_format)} is negative where a row beats the "
            "baseline. Its interval is a paired bootstrap over samples, and leaves out the spread "
            "over seeds."
        )
        if any(cell.text.endswith(_INCONCLUSIVE_MARK) for cell in cells):
            caption += f" {_INCONCLUSIVE_MARK} marks a difference that is smaller than that spread."
        yield Column("difference", _DIFFERENCE_HEADING, None, cells, caption=caption)
    if any(entry.published_scores for entry in entries):
        texts = (map(score_format.format_value, entry.published_scores) for entry in entries)
        cells = [Cell(" / ".join(scores) or MISSING_CELL.text) for scores in texts]
        has_two = any(len(entry.published_scores) > 1 for entry in entries)
        caption = "Of two published scores, the second is the released checkpoint's."
        yield Column("published", "Published (quoted)", None, cells, caption=caption * has_two)


def _format_difference(entry: RowScores, comparison: Comparison, score_format: ScoreFormat) -> Cell:
    """Format a row's difference from the baseline, marked if seeds vary by more than that."""
    baseline = comparison.baseline_entry
    interval = entry.baseline_difference
    if entry is baseline:
        return Cell("baseline")
    if baseline is None or interval is None:
        return MISSING_CELL
    difference, low, high = (score_format.format_value(value, signed=True) for value in interval)
    text = f"{difference} [{low}, {high}]"
    max_std = max(row.scores[comparison.headline].std or 0 for row in (entry, baseline))
    return Cell(f"{text} {_INCONCLUSIVE_MARK}" if abs(interval.difference) < max_std else text)


def _describe_scoring(comparison: Comparison) -> Iterator[str]:
    """Yield the caption's sentences on what was scored."""
    for key, template in _SCORING_NOTES.items():
        values = {entry.first_evaluation.results.get(key) for entry in comparison.entries}
        if len(values) == 1 and None not in values:
            yield template.format(*values)
    if not any(entry.scores for entry in comparison.entries):
        yield "Only the benchmark's server can score this split."
    if comparison.name == "val":
        yield "These samples also chose each run's checkpoint."


def _describe_convention(comparison: Comparison, layout: Layout) -> Iterator[str]:
    """Yield the notes that define the scores, and state the samples and the scans' own score."""
    convention = comparison.convention
    entries = comparison.entries
    if "headline" in convention:
        yield Convention(**convention).describe()
    else:  # a benchmark without targets defines each score
        score_names = dict.fromkeys(name for entry in entries for name in entry.scores)
        yield from (f"{name}: {convention[name]}." for name in score_names if name in convention)
    sample_counts = sorted({entry.sample_count for entry in entries})
    yield f"Samples: {' or '.join(map(str, sample_counts))}."

    score_format = get_format(comparison.headline, comparison, layout)
    scan_scores = (entry.first_evaluation.results.get("scan_alone", {}) for entry in entries)
    scan_texts = {
        score_format.format_value(scores[comparison.headline])
        for scores in scan_scores
        if scores.get(comparison.headline) is not None
    }
    if len(scan_texts) == 1:
        yield f"The unchanged scans score {scan_texts.pop()}."
