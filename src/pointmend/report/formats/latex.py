r"""A LaTeX file for each table, and ``report.tex``, which has all and also compiles alone."""

import re
import unicodedata
from itertools import groupby
from string import ascii_lowercase
from typing import NamedTuple

from pointmend.report.figures.base import FigureFile
from pointmend.report.tables.base import QUOTED_SECTION_TITLE, Cell, Table

_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, a bracket would be an argument of the line break
    "*": "{*}",
    "±": r"$\pm$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    '"': "''",
    "`": "{`}",  # after ! or ?, it would form a ligature
}
# The combining accents, and the other non-ASCII characters, that pdfLaTeX's default fonts have.
_SUPPORTED_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
_SUPPORTED_CHARACTERS = "ßøØæÆœŒłŁ\u2013\u2014"
_FIRST_UNSUPPORTED_LETTER = "\u0180"  # the start of Latin Extended-B
_TABLES_PER_FLUSH = 40  # LaTeX can defer at most 52 floats
# Widths of a table, in characters.
_CELL_PADDING = 2
_MAX_COLUMN_WIDTH = 55  # of a paper with two columns
_MAX_PAGE_WIDTH = 140  # beyond this, shrinking makes the text illegible
_MISSING_VALUE = "--"

# After \begin{document}, \@nodocument is \relax. That detects an enclosing document.
_PREAMBLE = r"""% Compile this file, or \input it into a document that loads booktabs and graphicx.
\newif\ifreportalone
\expandafter\ifx\csname @nodocument\endcsname\relax\else\reportalonetrue\fi
\ifreportalone
\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\begin{document}
\fi
"""
_END_DOCUMENT = r"\def\reportend{\end{document}}\expandafter\reportend"


def _escape_character(character: str) -> str:
    """Return LaTeX source that typesets one character under any engine."""
    if character in _ESCAPES:
        return _ESCAPES[character]
    if not character.isprintable():
        return " "
    base_letter = unicodedata.normalize("NFD", character).rstrip(_SUPPORTED_ACCENTS)
    is_accented_latin = base_letter.isascii() and character < _FIRST_UNSUPPORTED_LETTER
    if character.isascii() or character in _SUPPORTED_CHARACTERS or is_accented_latin:
        return character
    # pdfLaTeX would fail, so it prints the code point. XeLaTeX and LuaLaTeX accept any character.
    return rf"{{\ifdefined\Umathcode {character}\else U+{ord(character):04X}\fi}}"


def _escape_text(text: str) -> str:
    """Return LaTeX source that typesets ``text`` literally."""
    source = "".join(map(_escape_character, unicodedata.normalize("NFC", text)))
    return re.sub("-(?=-)", "-{}", source)  # two hyphens would form a dash


class _Text(NamedTuple):
    """The source of one cell, and its width in characters."""

    source: str
    width: int


class _Tabular(NamedTuple):
    """The cells of a table in one orientation.

    Attributes:
        lines: The headings, and then the rows.
        column_groups: The heading above each column, or an empty string.
        row_groups: The heading above each line, or an empty string.
    """

    lines: list[list[_Text]]
    column_groups: list[str]
    row_groups: list[str]

    @property
    def width(self) -> int:
        """The estimated width, in characters."""
        columns = zip(*self.lines, strict=True)
        return sum(max(text.width for text in column) + _CELL_PADDING for column in columns)

    def transpose(self) -> "_Tabular":
        """Exchange rows and columns. The corner becomes empty."""
        lines = list(map(list, zip(*self.lines, strict=True)))
        lines[0][0] = _render_text("")
        return _Tabular(lines, self.row_groups, self.column_groups)


def _render_text(text: str, mark: str = "") -> _Text:
    """Render a label or a heading, with an optional footnote mark."""
    superscript = rf"\textsuperscript{{{mark}}}" if mark else ""
    return _Text(_escape_text(text) + superscript, len(text))


def _render_value(cell: Cell) -> _Text:
    """Render a number: with minus signs, a small deviation, and in bold if it is the best."""
    mean, _, deviation = cell.text.partition(" ± ")
    source = re.sub(r"-(?=\d)", "$-$", _escape_text(mean)) if mean.strip("-") else _MISSING_VALUE
    if cell.is_best:
        source = rf"\textbf{{{source}}}"
    if deviation:
        source += rf"{{\scriptsize$\,\pm\,${_escape_text(deviation)}}}"
    return _Text(source, len(mean) + len(deviation) + bool(deviation))


def _assign_marks(table: Table) -> dict[str, str]:
    """Assign a letter to each citation. Numbers would look like a paper's own references."""
    count = len(ascii_lowercase)
    return {
        source: ascii_lowercase[index % count] * (1 + index // count)
        for index, source in enumerate(table.sources)
    }


def _build_tabular(table: Table) -> _Tabular:
    """Render the cells of a table, transposed if it is illegibly wide and that is narrower."""
    render_cell = _render_value if table.is_numeric else lambda cell: _render_text(cell.text)
    lines = [[_render_text(column.print_heading or "") for column in table.columns]]
    lines += [[_render_text(label.text), *map(render_cell, cells)] for label, *cells in table.rows]
    row_groups = [""] * len(lines)
    marks = _assign_marks(table)
    for label in table.quoted_labels:
        cells = [Cell(column.quoted.get(label, "")) for column in table.columns[1:]]
        mark = marks.get(label.source, "")
        lines.append([_render_text(label.text, mark), *map(render_cell, cells)])
        row_groups.append(QUOTED_SECTION_TITLE)
    tabular = _Tabular(lines, [column.group for column in table.columns], row_groups)
    if table.is_numeric and tabular.width > _MAX_PAGE_WIDTH:
        return min(tabular, tabular.transpose(), key=lambda candidate: candidate.width)
    return tabular


def _render_column_groups(groups: list[str]) -> list[str]:
    """Render the headings that span several columns, each above a rule."""
    headings = []
    rules = []
    first_column = 1
    for group, members in groupby(groups):
        count = len(list(members))
        headings.append(rf"\multicolumn{{{count}}}{{c}}{{{_escape_text(group)}}}")
        if group:
            rules.append(rf"\cmidrule(lr){{{first_column}-{first_column + count - 1}}}")
        first_column += count
    return [" & ".join(headings) + r" \\", "".join(rules)] if rules else []


def _render_tabular(tabular: _Tabular, alignment: str) -> list[str]:
    """Render a booktabs ``tabular`` environment, whose values have the given alignment."""
    column_count = len(tabular.column_groups)
    heading, *rows = (" & ".join(text.source for text in line) + r" \\" for line in tabular.lines)
    lines = [rf"\begin{{tabular}}{{l{alignment * (column_count - 1)}}}", r"\toprule"]
    lines += [*_render_column_groups(tabular.column_groups), heading]
    grouped_rows = zip(tabular.row_groups[1:], rows, strict=True)
    for group, members in groupby(grouped_rows, key=lambda item: item[0]):
        lines.append(r"\midrule")
        if group:
            title = rf"\emph{{{_escape_text(group)}}}"
            lines.append(rf"\multicolumn{{{column_count}}}{{l}}{{{title}}} \\")
        lines += [row for _, row in members]
    return [*lines, r"\bottomrule", r"\end{tabular}%"]


def _wrap_in_float(environment: str, body: list[str]) -> list[str]:
    """Center the lines of ``body`` in a float, such as ``table``."""
    return [rf"\begin{{{environment}}}[!htbp]", r"\centering", *body, rf"\end{{{environment}}}", ""]


def render_table(table: Table, label_prefix: str) -> str:
    r"""Render a table for ``\input`` in a paper that loads booktabs and graphicx.

    It shrinks to fit the page. In a paper with two columns, a wide table spans both.

    Args:
        table: The table. Only its columns with a ``print_heading`` appear.
        label_prefix: With ``table.name``, it gives the label ``tab:<label_prefix>:<name>``.

    Returns:
        A float with a caption and a label, after the table's notes as a comment.
    """
    table = table._replace(columns=[column for column in table.columns if column.print_heading])
    tabular = _build_tabular(table)
    caption = _escape_text(table.full_caption)
    references = [
        rf"\textsuperscript{{{mark}}}{_escape_text(source)}"
        for source, mark in _assign_marks(table).items()
    ]
    if references:
        caption += f" Quoted from: {'; '.join(references)}."
    body = [
        rf"\caption{{{caption}}}",
        *([rf"\label{{tab:{label_prefix}:{table.name}}}"] if table.name else []),
        r"\smallskip\small",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        r"\resizebox*{!}{\ifdim\totalheight>.85\textheight.85\textheight\else\totalheight\fi}{%",
        *_render_tabular(tabular, "r" if table.is_numeric else "l"),
        "}}",
    ]
    environment = "table*" if tabular.width > _MAX_COLUMN_WIDTH else "table"
    comments = [f"% {_escape_text(f'{table.title}. {table.notes}'.strip())}"]
    return "\n".join(comments + _wrap_in_float(environment, body))


def _render_figure(file: FigureFile) -> list[str]:
    """Render a figure that includes the PDF file, at no more than its natural width."""
    width, _ = file.figure.get_size_inches()
    size = rf"width=\ifdim {width:.2f}in>\linewidth\linewidth\else {width:.2f}in\fi"
    options = rf"{size},height=.8\textheight,keepaspectratio"
    graphic = rf"\includegraphics[{options}]{{{file.path.stem}.pdf}}"
    caption = _escape_text(f"{file.title}. {file.caption}")
    return _wrap_in_float("figure", [graphic, rf"\caption{{{caption}}}"])


def render_latex(tables: list[str], figures: list[FigureFile]) -> str:
    """Render a report as LaTeX.

    Args:
        tables: The results of ``render_table``.
        figures: The figures. Those for print are included when the file is compiled alone.

    Returns:
        The document.
    """
    lines = [_PREAMBLE]
    for table_count, table in enumerate(tables, 1):
        lines.append(table)
        if table_count % _TABLES_PER_FLUSH == 0:
            lines.append(r"\clearpage")
    # In an enclosing document, the figures' relative paths would not resolve.
    lines.append(r"\ifreportalone")
    for file in figures:
        if file.for_print:
            lines += _render_figure(file)
    lines += [_END_DOCUMENT, r"\fi"]
    return "\n".join(lines) + "\n"
