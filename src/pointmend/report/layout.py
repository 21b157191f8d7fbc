"""The user's choice of rows and columns, and of their order and names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pointmend.errors import InputError
from pointmend.report.grids import matches_selector
from pointmend.report.labels import Label
from pointmend.report.quotes.matching import QuotedRow
from pointmend.report.rows import Row

_ALL_QUOTED_ROWS = "quoted"


class _Column(Protocol):
    """What identifies a column."""

    @property
    def key(self) -> str: ...

    @property
    def heading(self) -> str: ...


@dataclass
class TableOptions:
    """Options of the tables. Those for rows also apply to the figures and to ``report.csv``.

    Attributes:
        rows: The rows to show, in this order. Each item is a label, ``key=value`` terms or a part
            of a label, or ``"quoted"`` for all quoted rows. If empty, all are shown.
        columns: The columns to show, in this order, each by its key or heading. A table that has
            none of them keeps its own.
        renames: New names, by a row as in ``rows``, a column as in ``columns``, or a config key.
        decimals: Decimal places of the headline score.
    """

    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    renames: Mapping[str, str] = field(default_factory=dict)
    decimals: int | None = None


def find_rows(rows: Sequence[Row], selector: str) -> list[Row]:
    """Find the rows that a user's text selects.

    Args:
        rows: The candidates.
        selector: A label, a part of one, or ``key=value`` terms.

    Returns:
        The rows of the most exact kind of match.
    """
    return (
        [row for row in rows if selector in (row.label.text, row.config_label)]
        or [row for row in rows if selector in row.label.parts]
        or [row for row in rows if matches_selector(selector, row.config)]
        or [row for row in rows if selector in row.label.text or selector in row.config_label]
    )


def choose_baseline(rows: list[Row], selector: str | None) -> Row:
    """Choose the row with which the others are compared.

    Args:
        rows: All rows of the report.
        selector: As for ``find_rows``. None selects the row with the first job that has scores.

    Returns:
        One of ``rows``.

    Raises:
        InputError: If ``selector`` matches no row, or several.
    """
    if selector is None:
        return min(rows, key=lambda row: (not any(run.evaluations for run in row.runs), row.rank))
    matches = find_rows(rows, selector)
    if len(matches) != 1:
        labels = "; ".join(row.label.text for row in rows)
        raise InputError(f"--baseline {selector!r} must match exactly one of: {labels}")
    return matches[0]


class Layout:
    """Applies ``TableOptions``, and tracks the items that have matched nothing.

    Args:
        options: The user's options.
        rows: All measured rows, whose grids supply the defaults.

    Attributes:
        title: The title of the grid, if all rows belong to one.
        decimals: Decimal places of the headline score. None is the benchmark's.
    """

    def __init__(self, options: TableOptions, rows: list[Row]) -> None:
        self.options = options
        titles = {row.grid.title for row in rows} - {None}
        self.title = titles.pop() if len(titles) == 1 else None
        decimals = (options.decimals, *(row.grid.decimals for row in rows))
        self.decimals = next((count for count in decimals if count is not None), None)
        self._quotes_papers = any(row.grid.quotes_papers for row in rows)
        self._grid_headings = {key: text for row in rows for key, text in row.grid.headings.items()}
        self._unmatched = {
            "--rows": dict.fromkeys(options.rows),
            "--columns": dict.fromkeys(options.columns),
            "--rename": dict.fromkeys(options.renames),
        }
        self._row_labels = dict.fromkeys(row.label.text for row in rows)
        self._column_keys: dict[str, None] = {}

    def arrange_rows(self, rows: list[Row]) -> list[Row]:
        """Rename, select and order the measured rows.

        Args:
            rows: All of them.

        Returns:
            The rows to show. Both the old and the new name of a row select it.

        Raises:
            InputError: If no row remains, or two get the same name.
        """
        renamed = [row._replace(label=self._rename_label(row, rows)) for row in rows]
        if self.options.rows:
            indices = []
            for selector in self.options.rows:
                matches = find_rows(renamed, selector) or find_rows(rows, selector)
                indices += [match.rank for match in matches]
                self._mark_matched("--rows", selector, bool(matches))
            row_by_rank = {row.rank: row for row in renamed}
            renamed = [
                row_by_rank[rank]._replace(rank=position)
                for position, rank in enumerate(dict.fromkeys(indices))
            ]
        if not renamed:
            raise InputError(f"--rows must select one of: {'; '.join(self._row_labels)}")
        ((label, count),) = Counter(row.label.text for row in renamed).most_common(1)
        if count > 1 and self.options.renames:
            raise InputError(f"--rename: {count} rows would be named {label!r}")
        return renamed

    def _rename_label(self, row: Row, rows: list[Row]) -> Label:
        """Replace the parts of a label that are renamed, or else all of it if it is selected."""
        label = row.label
        for old, new in self.options.renames.items():
            is_selected = old in (row.label.text, row.config_label)
            is_selected |= matches_selector(old, row.config)
            if old in row.label.parts:
                label = Label(tuple(new if part == old else part for part in label.parts), ", ")
                self._mark_matched("--rename", old)
            elif is_selected and not any(old in other.label.parts for other in rows):
                label = Label((new,))
                self._mark_matched("--rename", old)
        return label

    def arrange_quoted_rows(self, rows: list[QuotedRow]) -> list[QuotedRow]:
        """Rename, select and order the quoted rows of one table, by their exact labels.

        Args:
            rows: All of them.

        Returns:
            The rows to show.
        """
        self._row_labels |= dict.fromkeys(row.label for row in rows)
        renamed = [row._replace(label=self.get_heading(row.label, row.label)) for row in rows]
        if not self.options.rows:
            return [row for row in renamed if self._quotes_papers or not row.is_builtin]
        indices = []
        for selector in self.options.rows:
            for index, row in enumerate(rows):
                if selector in (row.label, renamed[index].label, _ALL_QUOTED_ROWS):
                    indices.append(index)
                    self._mark_matched("--rows", selector)
        return [renamed[index] for index in dict.fromkeys(indices)]

    def get_heading(self, key: str, default: str) -> str:
        """Return the user's or the grid's name for a column or a config key.

        Args:
            key: Its key.
            default: Its heading otherwise, by which it can also be renamed.

        Returns:
            The heading.
        """
        heading = self._grid_headings.get(key, default)
        for old, new in self.options.renames.items():
            if old in (key, default, heading):
                self._mark_matched("--rename", old)
                return new
        return heading

    def select_columns[T: _Column](self, columns: list[T]) -> list[T]:
        """Select and order the columns of one table.

        Args:
            columns: All of them.

        Returns:
            Those that ``TableOptions.columns`` names, which may be none.
        """
        self._column_keys |= dict.fromkeys(column.key for column in columns)
        indices = []
        for selector in self.options.columns:
            for index, column in enumerate(columns):
                headings = (column.heading, self.get_heading(column.key, column.heading))
                if selector.lower() in (text.lower() for text in (column.key, *headings)):
                    indices.append(index)
                    self._mark_matched("--columns", selector)
        return [columns[index] for index in dict.fromkeys(indices)]

    def _mark_matched(self, option: str, item: str, is_matched: bool = True) -> None:
        """Record that an item of an option has had an effect."""
        if is_matched:
            self._unmatched[option].pop(item, None)

    def check_all_matched(self) -> None:
        """Raise ``InputError`` for an item of the options that has matched no row or column."""
        rows = f"the rows are: {'; '.join(self._row_labels)}"
        columns = f"the columns are: {', '.join(self._column_keys)}"
        choices = {"--rows": rows, "--columns": columns, "--rename": f"{rows}; {columns}"}
        for option, items in self._unmatched.items():
            for item in items:
                raise InputError(f"{option} {item!r} matches nothing; {choices[option]}")
