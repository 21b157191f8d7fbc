"""The wording that the captions of tables and figures share."""

import re
from collections.abc import Iterable
from string import digits

from pointmend.evaluation.formatting import ScoreFormat, get_score_format
from pointmend.report.comparison import Comparison, RowScores
from pointmend.report.layout import Layout
from pointmend.report.quotes.parsing import normalize_name

_MAX_ACRONYM_LENGTH = 3


def capitalize(text: str) -> str:
    """Convert the first letter to upper case, and keep the others."""
    return text[:1].upper() + text[1:]


def get_format(name: str, comparison: Comparison, layout: Layout) -> ScoreFormat:
    """Return how a comparison's score is displayed, with the chosen number of decimal places."""
    score_format = get_score_format(name, comparison.convention)
    if name == comparison.headline and layout.decimals is not None:
        return score_format._replace(decimals=layout.decimals)
    return score_format


def typeset_heading(score_format: ScoreFormat) -> str:
    """Spell the heading of a score as a paper does: capitalized, with a multiplication sign."""
    name, separator, rest = score_format.heading.partition(" ")
    name = name.upper() if len(name) <= _MAX_ACRONYM_LENGTH else capitalize(name)
    return name + separator + re.sub(r"\bx(?=10)", "\N{MULTIPLICATION SIGN}", rest)


def describe_dataset(comparison: Comparison, layout: Layout) -> str:
    """Name the dataset, spelled as its convention is if that has the same name."""
    convention_name = comparison.convention["name"]
    is_same_name = normalize_name(convention_name).startswith(normalize_name(comparison.dataset))
    default = convention_name if is_same_name else comparison.dataset
    subset = comparison.entries[0].first_evaluation.config.get("data.subset")
    if is_same_name and subset:  # one convention serves all subsets
        default = f"{default.rstrip(digits).rstrip('-')}-{subset}"
    return layout.get_heading(comparison.dataset, default)


def describe_evaluation(comparison: Comparison, layout: Layout) -> str:
    """Name the dataset and the evaluation, as in ``PCN (test)``."""
    dataset = describe_dataset(comparison, layout)
    if comparison.name == comparison.dataset:
        return dataset
    return f"{dataset} ({layout.get_heading(comparison.name, comparison.name)})"


def describe_seeds(entries: Iterable[RowScores]) -> str:
    """Return the sentence that explains the sign ±, or an empty string if no row has it."""
    counts = sorted({entry.seed_count for entry in entries})
    if counts[-1] == 1:
        return ""
    count_range = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    return f"Mean ± standard deviation over {count_range} seeds."
