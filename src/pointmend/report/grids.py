"""How a grid presents its results: the keys ``report`` and ``plot`` of its config file."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import yaml

from pointmend.errors import InputError, check_integer
from pointmend.experiments.config.groups import CONFIG_DIRECTORY, list_group_options
from pointmend.experiments.config.overrides import flatten_config
from pointmend.report.runs import Run

_PREFIXES = ("report.", "plot.")
_NULL_TEXTS = ("None", "null")


class Grid(NamedTuple):
    """The presentation of one grid. Every field is optional.

    Attributes:
        title: Starts the caption of each table.
        row_names: In the order of the rows, each name with the selectors of the rows that get it.
        headings: By the key of a column, or by a config key.
        decimals: Decimal places of the headline score.
        quotes_papers: Whether the papers' rows for the benchmark appear by default.
        plot_key: The config key of a plot's x axis.
        line_key: A config key that separates the lines of a plot, besides the overrides.
        unset_position: The position of a null value of ``plot_key``.
        ticks: Labels of the x axis, by the text of their positions.
    """

    title: str | None
    row_names: dict[str, list[str]]
    headings: dict[str, str]
    decimals: int | None
    quotes_papers: bool
    plot_key: str | None
    line_key: str | None
    unset_position: float | None
    ticks: dict[str, str]


def parse_number(value: object) -> float | None:
    """Convert a config value, or its text, to a number. Return None for anything else."""
    try:
        return float(str(value))
    except ValueError:
        return None


def list_selector_keys(selector: str) -> list[str]:
    """List the config keys of a selector, such as ``"model=pcn optim.lr=0.01"``."""
    return [term.partition("=")[0] for term in selector.split()]


def matches_selector(selector: str, config: Mapping[str, Any]) -> bool:
    """Check a config against a selector.

    Args:
        selector: Space-separated ``key=value`` terms. Numbers are compared by their values.
        config: A flat config.

    Returns:
        True if there are terms, and all of them hold.
    """
    for term in selector.split():
        key, separator, expected = term.partition("=")
        actual = str(config.get(key))
        is_null = expected in _NULL_TEXTS and actual in _NULL_TEXTS
        number = parse_number(expected)
        is_same_number = number is not None and number == parse_number(actual)
        if not separator or not (actual.lower() == expected.lower() or is_null or is_same_number):
            return False
    return bool(selector.split())


@cache
def _read_builtin_grid(name: str | None) -> dict[str, Any]:
    """Read the flat config file of a built-in grid. Return nothing for any other name."""
    if name not in list_group_options("ablation"):
        return {}
    path = CONFIG_DIRECTORY / "ablation" / f"{name}.yaml"
    return flatten_config(yaml.safe_load(path.read_text("utf-8")))


def _select_grid_values(run: Run) -> dict[str, Any]:
    """Select the run's ``report`` and ``plot`` keys. A job that stored none gets its grid's."""
    config = run.config
    if not any(key.startswith("report.") for key in config):
        config = config | _read_builtin_grid(run.record.get("choices", {}).get("ablation"))
    return {key: value for key, value in config.items() if key.startswith(_PREFIXES)}


def _select_section(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Select the values whose keys start with ``prefix``, and remove it from the keys."""
    return {
        key.removeprefix(prefix): value
        for key, value in values.items()
        if key.startswith(prefix) and value is not None
    }


def read_grid(runs: Iterable[Run]) -> Grid:
    """Read the presentation of the grid to which the runs of one row belong.

    Args:
        runs: The runs. An evaluation inherits what its own config lacks from its training run.

    Returns:
        The grid, whose fields are empty for a plain sweep.

    Raises:
        InputError: If ``report.decimals`` or a selector is invalid.
    """
    values: dict[str, Any] = {}
    for run in runs:
        inherited = _select_grid_values(run.training_run) if run.training_run else {}
        run_values = _select_grid_values(run)
        if "plot.x" in run_values:  # the ticks of another axis do not apply
            inherited = {key: inherited[key] for key in inherited if key.startswith("report.")}
        values = values or inherited | run_values
    row_names = {}
    for name, value in _select_section(values, "report.rows.").items():
        row_names[name] = list(map(str, value if isinstance(value, list) else [value]))
        if not all("=" in term for selector in row_names[name] for term in selector.split()):
            raise InputError(f"report.rows.{name}: expected key=value terms, got {value!r}")
    if values.get("report.decimals") is not None:
        check_integer("report.decimals", values["report.decimals"], 0)
    headings = _select_section(values, "report.headings.")
    ticks = _select_section(values, "plot.ticks.")
    return Grid(
        title=str(values["report.title"]) if values.get("report.title") else None,
        row_names=row_names,
        headings={key: str(heading) for key, heading in headings.items()},
        decimals=values.get("report.decimals"),
        quotes_papers=values.get("report.quoted") is not False,
        plot_key=values.get("plot.x"),
        line_key=values.get("plot.lines"),
        unset_position=parse_number(values.get("plot.unset")),
        ticks={position: str(label) for position, label in ticks.items()},
    )
