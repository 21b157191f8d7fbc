"""Each row's scores over its seeds, and its difference from the baseline row."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pointmend.evaluation.results import Results
from pointmend.report.inputs import group_by_inputs
from pointmend.report.quotes.matching import QuotedRow, convert_quote, match_table
from pointmend.report.quotes.parsing import ALL_SCORE_NAMES, Quote
from pointmend.report.quotes.published import find_published_rows, find_published_scores
from pointmend.report.rows import Row
from pointmend.report.runs import Evaluation, Run, get_headline
from pointmend.report.statistics import (
    Interval,
    SeedStatistics,
    aggregate_over_seeds,
    bootstrap_mean_differences,
)

GROUP_MEAN_PREFIX = "mean of "


class RowScores(NamedTuple):
    """The unscaled scores of one row in one comparison.

    Attributes:
        row: The row.
        first_run: Its first seed.
        first_evaluation: The scores of that seed.
        seed_count: Number of seeds that were scored.
        sample_count: The smallest number of samples that a seed scored.
        scores: Statistics by score name.
        category_scores: Statistics by score name, and then by category or group of categories.
        difficulty_scores: Statistics of the headline score, by difficulty.
        input_group: Equal for the rows of a comparison that scored the same inputs.
        baseline_difference: Difference from the baseline in the headline score, if comparable.
        published_scores: The headline scores that the authors report for this very row.
    """

    row: Row
    first_run: Run
    first_evaluation: Evaluation
    seed_count: int
    sample_count: int
    scores: dict[str, SeedStatistics]
    category_scores: dict[str, dict[str, SeedStatistics]]
    difficulty_scores: dict[str, SeedStatistics]
    input_group: int
    baseline_difference: Interval | None
    published_scores: list[float]


class Comparison(NamedTuple):
    """The scores of all rows in one evaluation on one dataset.

    Attributes:
        name: The evaluation's name, such as ``"val"`` or ``"test"``.
        dataset: The dataset's name.
        convention: How the benchmark reports scores, as stored in ``metrics.json``.
        headline: Name of the benchmark's primary score.
        baseline: The row with which the others are compared.
        entries: The measured rows.
        quoted_rows: The rows that are quoted from papers, or from the user's files.
    """

    name: str
    dataset: str
    convention: dict[str, Any]
    headline: str
    baseline: Row
    entries: list[RowScores]
    quoted_rows: list[QuotedRow]

    @property
    def baseline_entry(self) -> RowScores | None:
        """The scores of the baseline row, if it has any in this comparison."""
        return next((entry for entry in self.entries if entry.row is self.baseline), None)


class _Seed(NamedTuple):
    """One run, with its scores in one comparison."""

    run: Run
    evaluation: Evaluation


_TableKey = tuple[str, str, str]  # the names of an evaluation, its dataset and its convention


def compare_rows(rows: list[Row], baseline: Row, quotes: Sequence[Quote] = ()) -> list[Comparison]:
    """Aggregate and compare the scores of rows. Datasets and conventions are never mixed.

    Args:
        rows: All rows of the report.
        baseline: One of ``rows``.
        quotes: The user's quoted scores.

    Returns:
        One comparison for each evaluation and dataset, with those of validation last.
    """
    tables = _collect_seeds(rows)
    first_results = {
        key: next(iter(seeds_by_row.values()))[0].evaluation.results
        for key, seeds_by_row in tables.items()
    }
    # A split that only a server can score has no convention. Its quoted rows use the dataset's.
    conventions = {
        dataset: results["convention"]
        for (_, dataset, _), results in first_results.items()
        if "convention" in results
    }
    quotable_keys = [(name, dataset) for name, dataset, _ in tables if dataset in conventions]
    quotes_by_table = defaultdict(list)
    for quote in quotes:
        quotes_by_table[match_table(quote, quotable_keys)].append(quote)
    baseline_index = next(index for index, row in enumerate(rows) if row is baseline)

    comparisons = []
    for key, seeds_by_row in tables.items():
        name, dataset, _ = key
        convention = first_results[key].get("convention", conventions.get(dataset))
        if not convention:
            continue
        headline = get_headline(convention)
        entries = _compare_seeds(rows, seeds_by_row, baseline_index, headline)
        quoted_rows = _build_quoted_rows(
            entries, quotes_by_table[name, dataset], convention, headline
        )
        if quoted_rows or any(entry.scores for entry in entries):
            comparisons.append(
                Comparison(name, dataset, convention, headline, baseline, entries, quoted_rows)
            )
    return comparisons


def _measure_completeness(seed: _Seed) -> tuple[int, int]:
    """Return the numbers of samples and of results, which rank two evaluations of one seed."""
    return len(seed.evaluation.samples.names), len(seed.evaluation.results)


def _collect_seeds(rows: list[Row]) -> dict[_TableKey, dict[int, list[_Seed]]]:
    """Group evaluations by table and row index. A seed counts once, by its most complete one."""
    tables: dict[_TableKey, dict[int, dict[object, _Seed]]] = defaultdict(lambda: defaultdict(dict))
    for row_index, row in enumerate(rows):
        for run in row.runs:
            for name, evaluation in run.evaluations.items():
                convention_name = evaluation.results.get("convention", {}).get("name", "")
                seeds = tables[name, str(evaluation.results["dataset"]), convention_name][row_index]
                seed = _Seed(run, evaluation)
                previous = seeds.get(run.seed_key, seed)
                seeds[run.seed_key] = max(previous, seed, key=_measure_completeness)
    # The first seed of a row determines its inputs, whatever the order of the jobs.
    return {
        key: {
            row_index: sorted(seeds.values(), key=_get_test_seed)
            for row_index, seeds in tables[key].items()
        }
        for key in sorted(tables, key=lambda key: _build_evaluation_sort_key(key[0]))
    }


def _get_test_seed(seed: _Seed) -> int:
    """Return the seed from which an evaluation's scans were drawn."""
    return seed.evaluation.config.get("data.test_seed") or 0


def _build_evaluation_sort_key(name: str) -> tuple[Any, ...]:
    """Order the test and novel splits first, validation last, and others with numbers by value."""
    parts = re.split(r"(\d+(?:\.\d+)?)", name)
    natural_key = [float(part) if index % 2 else part for index, part in enumerate(parts)]
    return name == "val", name != "test", name != "novel", natural_key


def _compare_seeds(
    rows: list[Row], seeds_by_row: dict[int, list[_Seed]], baseline_index: int, headline: str
) -> list[RowScores]:
    """Aggregate the rows of one table, and pair those with the baseline that scored its inputs."""
    first_evaluations = [seeds[0].evaluation for seeds in seeds_by_row.values()]
    input_groups = dict(zip(seeds_by_row, group_by_inputs(first_evaluations), strict=True))
    comparable_seeds = {
        index: seeds
        for index, seeds in seeds_by_row.items()
        if index != baseline_index and input_groups[index] == input_groups.get(baseline_index)
    }
    intervals = _compare_samples(comparable_seeds, seeds_by_row.get(baseline_index, []))
    return [
        _aggregate_row(rows[index], seeds, headline, input_groups[index], intervals.get(index))
        for index, seeds in seeds_by_row.items()
    ]


def _aggregate_row(
    row: Row, seeds: list[_Seed], headline: str, input_group: int, difference: Interval | None
) -> RowScores:
    """Aggregate one row's seeds."""
    seed_results = [seed.evaluation.results for seed in seeds]
    difficulty_scores = [
        {name: scores.get(headline) for name, scores in results.get("per_difficulty", {}).items()}
        for results in seed_results
    ]
    first_run, first_evaluation = seeds[0]
    return RowScores(
        row=row,
        first_run=first_run,
        first_evaluation=first_evaluation,
        seed_count=len(seeds),
        sample_count=min(results["samples"] for results in seed_results),
        scores=aggregate_over_seeds(seed_results, ALL_SCORE_NAMES),
        category_scores={
            name: _aggregate_categories(seed_results, name) for name in (headline, "f_score")
        },
        difficulty_scores=aggregate_over_seeds(difficulty_scores, difficulty_scores[0]),
        input_group=input_group,
        baseline_difference=difference,
        published_scores=find_published_scores(first_run, first_evaluation),
    )


def _aggregate_categories(
    seed_results: list[Results], score_name: str
) -> dict[str, SeedStatistics]:
    """Aggregate one score over seeds, for each category and each group of categories."""
    seed_scores = []
    for results in seed_results:
        columns = dict(results.get("per_category", {}))
        for group, scores in results.get("per_group", {}).items():
            columns[GROUP_MEAN_PREFIX + group] = scores
        seed_scores.append({column: scores.get(score_name) for column, scores in columns.items()})
    return aggregate_over_seeds(seed_scores, seed_scores[0])


def _average_sample_scores(seeds: list[_Seed], reference: Evaluation) -> np.ndarray | None:
    """Average each sample's score over seeds, ``(S,)``, if all have those of ``reference``."""
    scores = []
    for _, evaluation in seeds:
        samples = evaluation.samples
        has_same_data = evaluation.data_fingerprint == reference.data_fingerprint
        if samples.scores is None or samples.names != reference.samples.names or not has_same_data:
            return None
        scores.append(samples.scores)
    return np.mean(scores, axis=0)


def _compare_samples(
    seeds_by_row: dict[int, list[_Seed]], baseline_seeds: list[_Seed]
) -> dict[int, Interval]:
    """Estimate the paired difference from the baseline, for each row that has all its samples."""
    if not baseline_seeds:
        return {}
    reference = baseline_seeds[0].evaluation
    baseline_scores = _average_sample_scores(baseline_seeds, reference)
    if baseline_scores is None or len(baseline_scores) < 2:
        return {}
    differences_by_row = {}
    for index, seeds in seeds_by_row.items():
        scores = _average_sample_scores(seeds, reference)
        if scores is not None:
            differences_by_row[index] = scores - baseline_scores
    if not differences_by_row:
        return {}
    differences = np.column_stack(list(differences_by_row.values()))
    categories = np.array([name.partition("/")[0] for name in reference.samples.names])
    intervals = bootstrap_mean_differences(
        [differences[categories == category] for category in np.unique(categories)],
        average_categories=reference.results["convention"]["average"] == "categories",
    )
    return dict(zip(differences_by_row, intervals, strict=True))


def _build_quoted_rows(
    entries: list[RowScores], user_quotes: list[Quote], convention: dict[str, Any], headline: str
) -> list[QuotedRow]:
    """Convert the papers' rows for this benchmark, and then the user's, to the table's scale."""
    categories = None
    if any(entry.scores for entry in entries):
        categories = dict.fromkeys(
            category for entry in entries for category in entry.category_scores[headline]
        )
    candidates = (find_published_rows(entry.first_run, entry.first_evaluation) for entry in entries)
    published_quotes = next(filter(None, candidates), [])
    return [
        *(
            convert_quote(quote, convention, headline, categories, strict=False)._replace(
                is_builtin=True
            )
            for quote in published_quotes
        ),
        *(convert_quote(quote, convention, headline, categories) for quote in user_quotes),
    ]
