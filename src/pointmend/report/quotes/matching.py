"""Matching quoted scores to a table of the report, and converting them to its scale."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from pointmend.data.categories import SYNSETS
from pointmend.errors import InputError
from pointmend.evaluation.formatting import get_score_format
from pointmend.report.quotes.parsing import HEADLINE_SCORE, Quote, QuotedValue, normalize_name

_UNIT_INTERVAL_SCORES = ("f_score", "dcd", "normal_consistency")
# No scaled distance is this small, so a smaller value was quoted without the scale.
_MIN_SCALED_DISTANCE = 0.05


class TableValue(NamedTuple):
    """A quoted score in a table of the report.

    Attributes:
        unscaled: The score without any scale factor.
        text: The score at the table's scale, with the quoted digits.
    """

    unscaled: float
    text: str


class QuotedRow(NamedTuple):
    """A quote that was converted for one table.

    Attributes:
        label: The method's name.
        source: The citation, or an empty string.
        scores: By score name.
        category_scores: The headline score, by the table's category names.
        is_builtin: Whether it is from the papers' tables, and not from the user's file.
    """

    label: str
    source: str
    scores: dict[str, TableValue]
    category_scores: dict[str, TableValue]
    is_builtin: bool = False


def _convert_value(
    quoted: QuotedValue, score_name: str, convention: dict[str, Any], location: str
) -> TableValue:
    """Convert a value to the table's scale. Raise if its magnitude suggests a missing scale."""
    score_format = get_score_format(score_name, convention)
    unscaled = quoted.value / (quoted.scale or score_format.scale)
    if score_name in _UNIT_INTERVAL_SCORES and unscaled > 1:
        raise InputError(
            f"{location}: {score_format.heading} is at most 1, got {quoted.text}; "
            "add % to its heading"
        )
    if quoted.scale is None and score_format.scale > 1 and 0 < quoted.value < _MIN_SCALED_DISTANCE:
        raise InputError(
            f"{location}: {quoted.text} is too small for {score_format.heading}; "
            "add x1 to its heading if it is unscaled"
        )
    if quoted.scale in (None, score_format.scale):
        return TableValue(unscaled, quoted.text)
    return TableValue(unscaled, f"{unscaled * score_format.scale:.6g}")


def convert_quote(
    quote: Quote,
    convention: dict[str, Any],
    headline: str,
    categories: Collection[str] | None,
    strict: bool = True,
) -> QuotedRow:
    """Convert a quote to the scales and category names of a table.

    Args:
        quote: The parsed row.
        convention: How the table reports scores, as stored in ``metrics.json``.
        headline: Name of the table's primary score.
        categories: The table's categories. None accepts all those of the quote.
        strict: Raise for a column that is neither a score nor a category. Otherwise skip it.

    Returns:
        The row, without the categories that the table lacks.

    Raises:
        InputError: For an unknown column, or a value that is implausible at its scale.
    """
    if categories is None:
        categories = quote.category_scores
    table_names = {normalize_name(category): category for category in categories}
    for column in quote.category_scores:
        if strict and column not in table_names and column not in SYNSETS:
            raise InputError(
                f"{quote.location}: the column {column} is not a score, such as CD-L1, CD-L2 or "
                "F-score, and not a category that was scored "
                f"({', '.join(table_names.values()) or 'none'})"
            )

    quoted_scores = {
        headline if name == HEADLINE_SCORE else name: value for name, value in quote.scores.items()
    }
    scores = {
        name: _convert_value(value, name, convention, quote.location)
        for name, value in quoted_scores.items()
    }
    # A category column that states no scale has that of the headline column.
    headline_scale = quoted_scores[headline].scale if headline in quoted_scores else None
    category_scores = {}
    for column, value in quote.category_scores.items():
        if column in table_names:
            scaled_value = value._replace(scale=value.scale or headline_scale)
            category_scores[table_names[column]] = _convert_value(
                scaled_value, headline, convention, quote.location
            )
    return QuotedRow(quote.method, quote.metadata.get("source", ""), scores, category_scores)


def match_table(quote: Quote, tables: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """Find the table to which a user's quote belongs, by its ``split`` and ``dataset`` columns.

    Args:
        quote: The parsed row. An absent column matches any table.
        tables: The evaluation name and the dataset name of each table.

    Returns:
        The matching table. Among several, that of the test split.

    Raises:
        InputError: If no table matches, or the match is ambiguous.
    """
    quoted_split = normalize_name(quote.metadata.get("split", ""))
    quoted_dataset = normalize_name(quote.metadata.get("dataset", ""))
    matches = [
        (name, dataset)
        for name, dataset in tables
        if quoted_split in ("", normalize_name(name))
        and quoted_dataset in ("", normalize_name(dataset))
    ]
    matches = [(name, dataset) for name, dataset in matches if name == "test"] or matches
    if len(matches) != 1:
        cause = "matches several tables" if matches else "matches no table"
        choices = ", ".join(f"{name} of {dataset}" for name, dataset in tables)
        raise InputError(
            f"{quote.location}: {cause}; its columns split and dataset must select one of: "
            f"{choices}"
        )
    return matches[0]
