"""A table, its columns and their cells."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from pointmend.report.layout import Layout

QUOTED_SECTION_TITLE = "Quoted, not measured here"
_LABEL_COLUMN_KEY = "run"


class Cell(NamedTuple):
    """The unescaped text of one cell, and whether it is the best of its column."""

    text: str
    is_best: bool = False


class QuotedLabel(NamedTuple):
    """The method of a quoted row, and its citation, which may be empty."""

    text: str
    source: str


class Column(NamedTuple):
    """One column of a table.

    Attributes:
        key: What ``--columns`` and ``--rename`` call it.
        heading: Its heading on a screen.
        print_heading: Its heading in LaTeX. None omits the column there.
        cells: One for each measured row.
        quoted: Its texts in the quoted rows.
        group: A heading that spans it and its neighbors.
        caption: A sentence that the caption needs if the table has this column.
    """

    key: str
    heading: str
    print_heading: str | None
    cells: Sequence[Cell]
    quoted: Mapping[QuotedLabel, str] = MappingProxyType({})
    group: str = ""
    caption: str = ""


class Table(NamedTuple):
    """One table of a report.

    Attributes:
        name: Names its LaTeX file and label. None gives it no file of its own.
        title: Its heading on a screen.
        caption: What a paper's reader needs to know.
        notes: How the runs were configured and scored. LaTeX has them as a comment.
        columns: The labels of the rows, and then the values.
        is_numeric: Whether all columns but the first hold numbers, and are right-aligned.
    """

    name: str | None
    title: str
    caption: str
    notes: str
    columns: list[Column]
    is_numeric: bool = True

    @property
    def rows(self) -> list[list[Cell]]:
        """The cells of the measured rows."""
        return list(map(list, zip(*(column.cells for column in self.columns), strict=True)))

    @property
    def quoted_labels(self) -> list[QuotedLabel]:
        """The quoted rows that have a value in any column."""
        labels, *columns = self.columns
        return [label for label in labels.quoted if any(label in item.quoted for item in columns)]

    @property
    def sources(self) -> list[str]:
        """The distinct citations of the quoted rows."""
        return list(dict.fromkeys(label.source for label in self.quoted_labels if label.source))

    @property
    def full_caption(self) -> str:
        """``caption``, and those of the columns."""
        return join_sentences([self.caption, *(column.caption for column in self.columns)])

    @property
    def screen_headings(self) -> list[Cell]:
        """The headings in one row, each after that of its group."""
        return [
            Cell(f"{column.group}: {column.heading}" if column.group else column.heading)
            for column in self.columns
        ]

    @property
    def screen_quoted_rows(self) -> list[list[Cell]]:
        """The cells of the quoted rows, with numbered citations."""
        citations = {source: f" [{index}]" for index, source in enumerate(self.sources, 1)}
        return [
            [
                Cell(label.text + citations.get(label.source, "")),
                *(Cell(column.quoted.get(label, "")) for column in self.columns[1:]),
            ]
            for label in self.quoted_labels
        ]

    @property
    def screen_caption(self) -> str:
        """The caption, the notes and the numbered citations."""
        references = "; ".join(f"[{index}] {text}" for index, text in enumerate(self.sources, 1))
        quoted = f"Quoted: {references}." if references else ""
        return join_sentences([self.full_caption, self.notes, quoted])


def join_sentences(sentences: Iterable[str]) -> str:
    """Join sentences, without empty and repeated ones."""
    return " ".join(filter(None, dict.fromkeys(sentences)))


def build_label_column(labels: Iterable[str], quoted_labels: Iterable[QuotedLabel] = ()) -> Column:
    """Build the first column of a table.

    Args:
        labels: Of the measured rows.
        quoted_labels: Of the quoted rows.

    Returns:
        The column.
    """
    quoted = {label: label.text for label in quoted_labels}
    return Column(_LABEL_COLUMN_KEY, "Run", "Method", list(map(Cell, labels)), quoted)


def choose_columns(columns: list[Column], layout: Layout) -> list[Column]:
    """Select and order a table's values as the user asked. A selected column is always printed.

    Args:
        columns: All columns but that of the labels.
        layout: The user's choices.

    Returns:
        The selected columns, or all if none is selected.
    """
    return [
        column._replace(print_heading=column.print_heading or column.heading)
        for column in layout.select_columns(columns)
    ] or columns


def rename_columns(columns: list[Column], layout: Layout) -> list[Column]:
    """Replace the headings that the user or the grid has chosen.

    Args:
        columns: The columns of a table.
        layout: The choices.

    Returns:
        The columns, in the same order.
    """
    renamed = []
    for column in columns:
        heading = layout.get_heading(column.key, column.heading)
        print_heading = column.print_heading and heading
        is_unchanged = heading == column.heading
        renamed.append(
            column
            if is_unchanged
            else column._replace(heading=heading, print_heading=print_heading)
        )
    return renamed
