"""Scores as a function of a numeric config key, which a sweep or a run's tests varied."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from pointmend.errors import InputError
from pointmend.report.comparison import Comparison, RowScores
from pointmend.report.grids import parse_number
from pointmend.report.rows import Row

_MIN_AUTOMATIC_VALUE_COUNT = 3
# These usually just set or describe the swept key.
_ALIAS_KEYS = ("variant", "name")


class Position(NamedTuple):
    """One value of a series' config key.

    Attributes:
        value: The number.
        label: How it is displayed.
        comparison: The comparison that holds the scores at this value.
    """

    value: float
    label: str
    comparison: Comparison


class Series(NamedTuple):
    """The data of one plot.

    Attributes:
        key: The config key.
        positions: Its values, in ascending order.
        lines: By the label of each line, its scores by the value of the key.
    """

    key: str
    positions: list[Position]
    lines: dict[str, dict[float, RowScores]]

    @property
    def comparison(self) -> Comparison:
        """The first comparison. The others have the same dataset, split and convention."""
        return self.positions[0].comparison

    @property
    def spans_evaluations(self) -> bool:
        """Whether each value is another test of the same runs. Otherwise, it is another row."""
        return self.positions[-1].comparison is not self.comparison


def _format_position(value: float) -> str:
    """Format a number without trailing zeros."""
    return f"{value:,.10g}"


def _get_row_value(row: Row, key: str) -> float | None:
    """Return the row's value of ``key``, or None if it is not a number."""
    if row.config.get(key) is None and row.grid.plot_key == key:
        return row.grid.unset_position
    return parse_number(row.config.get(key))


def _count_row_values(rows: list[Row], key: str) -> int:
    """Count the distinct numbers that ``key`` takes."""
    return len({_get_row_value(row, key) for row in rows} - {None})


def choose_sweep_key(rows: list[Row], requested_key: str | None) -> str | None:
    """Choose the config key against which the rows are plotted.

    Args:
        rows: All rows of the report.
        requested_key: The user's choice, if any.

    Returns:
        ``requested_key``, or else the grid's ``plot.x``, or else the override with the most numeric
        values. None if there is nothing to plot.

    Raises:
        InputError: If ``requested_key`` has fewer than two numeric values.
    """
    if requested_key is not None:
        if _count_row_values(rows, requested_key) < 2:
            raise InputError(
                f"--plot {requested_key}: the runs do not have two numbers for this config key"
            )
        return requested_key
    grid_key = next(filter(None, (row.grid.plot_key for row in rows)), None)
    if grid_key:
        return grid_key if _count_row_values(rows, grid_key) > 1 else None
    override_keys = dict.fromkeys(key for row in rows for key in row.explicit_config)
    best_key = max(override_keys, key=lambda key: _count_row_values(rows, key), default=None)
    if best_key and _count_row_values(rows, best_key) >= _MIN_AUTOMATIC_VALUE_COUNT:
        return best_key
    return None


def _group_into_lines(entries: list[RowScores], x_key: str) -> list[list[RowScores]]:
    """Group the rows that differ only in ``x_key``, by as few keys as give one point a position."""
    keys = {key for entry in entries for key in entry.row.explicit_config} - {x_key, *_ALIAS_KEYS}
    keys |= {entry.row.grid.line_key for entry in entries if entry.row.grid.line_key}
    for extra_keys in ((), ("variant",), _ALIAS_KEYS):
        lines = defaultdict(list)
        for entry in entries:
            lines[str([entry.row.config.get(key) for key in (*keys, *extra_keys)])].append(entry)
        point_count = sum(
            _count_row_values([entry.row for entry in line], x_key) for line in lines.values()
        )
        if point_count == len(entries):
            return list(lines.values())
    return [[entry] for entry in entries]


def _label_line(line: list[RowScores], x_key: str) -> str:
    """Join the label parts that all rows of a line have."""
    label = line[0].row.label
    parts = [
        part
        for part in label.parts
        if all(part in entry.row.label.parts for entry in line) and not part.startswith(f"{x_key}=")
    ]
    return label.separator.join(parts) or f"model={line[0].row.config.get('model', 'default')}"


def build_sweep_series(comparison: Comparison, key: str) -> Series | None:
    """Arrange the rows of one comparison by a config key.

    Args:
        comparison: The scores.
        key: The result of ``choose_sweep_key``.

    Returns:
        The series, or None if fewer than two values of ``key`` have scores.
    """
    entries = []
    value_by_rank = {}
    for entry in comparison.entries:
        value = _get_row_value(entry.row, key)
        if comparison.headline in entry.scores and value is not None:
            entries.append(entry)
            value_by_rank[entry.row.rank] = value
    values = sorted(set(value_by_rank.values()))
    if len(values) < 2:
        return None
    ticks = {
        parse_number(position): label
        for entry in entries
        if entry.row.grid.plot_key == key
        for position, label in entry.row.grid.ticks.items()
    }
    positions = [
        Position(value, ticks.get(value, _format_position(value)), comparison) for value in values
    ]
    lines: dict[str, dict[float, RowScores]] = {}
    for line in _group_into_lines(entries, key):
        label = _label_line(line, key)
        unique_label = line[0].row.label.text if label in lines else label
        lines[unique_label] = {value_by_rank[entry.row.rank]: entry for entry in line}
    return Series(key, positions, lines)


def _get_test_config(comparison: Comparison) -> dict[str, Any]:
    """Return the config values that all rows of a comparison were evaluated with."""
    first, *others = (entry.first_evaluation.config for entry in comparison.entries)
    return {
        key: value
        for key, value in first.items()
        if key != "run_dir" and all(other.get(key) == value for other in others)
    }


def _select_tests(configs: list[dict[str, Any]], key: str) -> dict[float, int]:
    """Map each value of ``key`` to the index of its test.

    Several tests have the default value. Among them, the series takes the one that agrees with its
    other tests on all that those have in common.
    """
    indices_by_value = defaultdict(list)
    for index, config in enumerate(configs):
        value = parse_number(config.get(key))
        if value is not None:
            indices_by_value[value].append(index)
    members = [configs[indices[0]] for indices in indices_by_value.values() if len(indices) == 1]
    if len(members) < 2:
        return {}
    common_items = [
        item for item in members[0].items() if all(item in other.items() for other in members)
    ]
    selected: dict[float, int] = {}
    for value in sorted(indices_by_value):
        for index in indices_by_value[value]:
            if all(item in configs[index].items() for item in common_items):
                selected.setdefault(value, index)
    return selected


def find_test_series(comparisons: list[Comparison]) -> Iterator[Series]:
    """Find the config keys that take three or more numbers in the tests of one split.

    Args:
        comparisons: All comparisons of the report.

    Yields:
        A series for each such key, with a line for each row. Of keys that vary together, such as
        ``points`` and ``target_points``, only the first gets one.
    """
    tests_by_split = defaultdict(list)
    for comparison in comparisons:
        if comparison.name != "val":
            split = comparison.entries[0].first_evaluation.results["split"]
            tests_by_split[comparison.dataset, split, comparison.convention["name"]].append(
                comparison
            )
    for tests in tests_by_split.values():
        configs = list(map(_get_test_config, tests))
        used_indices: set[int] = set()
        for key in dict.fromkeys(key for config in configs for key in config):
            selected = _select_tests(configs, key)
            if len(selected) < _MIN_AUTOMATIC_VALUE_COUNT or used_indices >= set(selected.values()):
                continue
            used_indices.update(selected.values())
            positions = [
                Position(value, _format_position(value), tests[index])
                for value, index in selected.items()
            ]
            lines: dict[str, dict[float, RowScores]] = defaultdict(dict)
            for value, _, comparison in positions:
                for entry in comparison.entries:
                    if comparison.headline in entry.scores:
                        lines[entry.row.label.text][value] = entry
            yield Series(key, positions, dict(lines))
