"""Formatting scores, and printing a run's results as a table."""

from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.table import Table
from rich.text import Text

from pointmend.evaluation.results import Results
from pointmend.metrics import PCN_CONVENTION, Convention
from pointmend.metrics.scores import SCORE_NAMES, STOCHASTIC_SCORE_NAMES

_MAX_PADDED_SCORE_COUNT = 4  # more scores fit 80 columns only without padding
DIFFICULTY_HEADINGS = {"easy": "CD-S", "median": "CD-M", "hard": "CD-H"}


class ScoreFormat(NamedTuple):
    """How one score is displayed.

    Attributes:
        heading: The column heading, which states the scale.
        scale: The factor by which values are multiplied.
        decimals: Number of decimal places.
        higher_is_better: The direction of improvement.
    """

    heading: str
    scale: float
    decimals: int
    higher_is_better: bool = False

    def format_value(self, value: float, signed: bool = False) -> str:
        """Scale and format a value.

        Args:
            value: The unscaled score.
            signed: Prefix a positive value with ``+``.

        Returns:
            The text.
        """
        sign = "+" if signed else ""
        return f"{value * self.scale:{sign}.{self.decimals}f}"


def get_score_format(name: str, convention: dict[str, Any]) -> ScoreFormat:
    """Return how a score is displayed under a benchmark's convention.

    Args:
        name: The score's key in ``metrics.json``, such as ``"cd_l1"``.
        convention: The entry ``convention`` of that file.

    Returns:
        The format.
    """
    convention = vars(PCN_CONVENTION) | convention  # a benchmark without targets states no scales
    if name.startswith("best_"):
        score_format = get_score_format(name.removeprefix("best_"), convention)
        return score_format._replace(heading=f"Best {score_format.heading}")
    if name in ("tmd", "uhd"):
        return ScoreFormat(f"{name.upper()} x100", 100, decimals=3, higher_is_better=name == "tmd")
    if name in ("cd_l1", "cd_l2", "emd"):
        scale = convention["l2_scale" if name == "cd_l2" else "l1_scale"]
        return ScoreFormat(f"{name.upper().replace('_', '-')} x{scale}", scale, decimals=2)
    if name == "f_score":
        heading = f"F-score @{convention['threshold']}"
        return ScoreFormat(heading, scale=1, decimals=3, higher_is_better=True)
    if name == "normal_consistency":
        return ScoreFormat("Normal consistency", scale=1, decimals=3, higher_is_better=True)
    if name in ("fpd", "dcd"):
        return ScoreFormat(name.upper(), scale=1, decimals=3)
    if "score_scale" in convention:
        scale = convention["score_scale"]
        return ScoreFormat(f"{name} x{scale}", scale, decimals=3)
    return ScoreFormat(name.replace("_", " "), scale=1, decimals=4)


def _build_category_table(results: Results, title: str) -> Table:
    """Build a table with a row for each category and group of categories, and one for the mean."""
    convention = Convention(**results["convention"])
    formats = {
        name: get_score_format(name, results["convention"]) for name in (*SCORE_NAMES, "fpd")
    }
    score_names = [name for name in formats if name in results.keys() - STOCHASTIC_SCORE_NAMES]
    table = Table("Category", title=title, caption=convention.describe(), box=box.SIMPLE_HEAD)
    headline_format = formats[convention.headline]
    difficulties = list(results.get("per_difficulty", ()))
    table.collapse_padding = len(score_names) + len(difficulties) > _MAX_PADDED_SCORE_COUNT
    table.add_column("Samples", justify="right")
    for difficulty in difficulties:
        heading = DIFFICULTY_HEADINGS.get(difficulty, difficulty)
        table.add_column(f"{heading}\nx{headline_format.scale}", justify="right")
    if difficulties:  # their mean comes next
        score_names.sort(key=lambda name: (name != convention.headline, name != "f_score"))
        formats[convention.headline] = headline_format._replace(
            heading=f"CD-Avg x{headline_format.scale}"
        )
    for name in score_names:
        table.add_column(formats[name].heading.replace(" ", "\n"), justify="right")
    table.add_column(f"Scan alone\n{headline_format.heading}", justify="right")

    def format_cell(scores: Results, name: str) -> str:
        return formats[name].format_value(scores[name]) if name in scores else "-"

    rows = list(results["per_category"].items())
    rows += [(f"mean of {group}", scores) for group, scores in results.get("per_group", {}).items()]
    rows.append(("mean", results))
    for label, scores in rows:
        per_difficulty = scores.get("per_difficulty", {})
        table.add_row(
            Text(label),
            str(scores["samples"]),
            *(
                format_cell(per_difficulty.get(key, {}), convention.headline)
                for key in difficulties
            ),
            *(format_cell(scores, name) for name in score_names),
            format_cell(scores["scan_alone"], convention.headline),
            style="bold" if scores is results else None,
        )
    return table


def _build_stochastic_table(results: Results) -> Table:
    """Build a table of the scores of several completions, with a row for each category."""
    formats = {
        name: get_score_format(name, results["convention"]) for name in STOCHASTIC_SCORE_NAMES
    }
    title = f"{results['completions']} completions of each scan; the scores above are the first's"
    table = Table("Category", title=title, box=box.SIMPLE_HEAD)
    for score_format in formats.values():
        table.add_column(score_format.heading.replace(" ", "\n"), justify="right")
    for label, scores in (*results["per_category"].items(), ("mean", results)):
        cells = [formats[name].format_value(scores[name]) for name in formats]
        table.add_row(Text(label), *cells, style="bold" if scores is results else None)
    return table


def _build_definition_table(results: Results, title: str) -> Table:
    """Build a table with a row for each score, for a convention that defines each in words."""
    table = Table("Score", "Output", "Scan alone", "Definition", title=title, box=box.SIMPLE_HEAD)
    for name, definition in results["convention"].items():
        if name in results:
            values = (results[name], results["scan_alone"].get(name))
            score_format = get_score_format(name, results["convention"])
            cells = ["-" if value is None else score_format.format_value(value) for value in values]
            table.add_row(score_format.heading, *cells, definition)
    return table


def print_results(results: Results) -> None:
    """Print the results of an evaluation to the terminal.

    Args:
        results: The contents of ``metrics.json``. Without a convention, its items are listed.
    """
    if "convention" not in results:
        print("\n".join(f"{name}: {value}" for name, value in results.items()))
        return
    title = "{split} split, {samples} of {expected_samples} samples".format(**results)
    if "dataset" in results:
        title = f"{results['dataset']}, {title}"
    for name, value in results.get("corruption", {}).items():
        title += f", {name}={value}"
    build_table = _build_category_table if "per_category" in results else _build_definition_table
    Console().print(build_table(results, escape(title)))
    if "completions" in results:
        Console().print(_build_stochastic_table(results))
