"""``report.md``."""

import re

from pointmend.report.figures.base import FigureFile
from pointmend.report.tables.base import QUOTED_SECTION_TITLE, Cell, Table

# An underscore inside a word is not markup, and neither is a closing bracket alone.
_MARKUP_PATTERN = re.compile(r"[\\`*|<>&$~\[]|(?<![^\W_])_|_(?![^\W_])")


def _escape_text(text: str) -> str:
    """Escape markup characters, and collapse whitespace to single spaces."""
    return _MARKUP_PATTERN.sub(r"\\\g<0>", " ".join(text.split()))


def _render_row(cells: list[Cell]) -> str:
    """Render one table row, with the best values in bold."""
    texts = [
        f"**{_escape_text(cell.text)}**" if cell.is_best else _escape_text(cell.text)
        for cell in cells
    ]
    return f"| {' | '.join(texts)} |"


def _render_table(table: Table) -> str:
    """Render the headings, the measured rows and the quoted rows."""
    value_column_count = len(table.columns) - 1
    alignment = "--:|" if table.is_numeric else "---|"
    lines = [_render_row(table.screen_headings), "|---|" + alignment * value_column_count]
    lines += map(_render_row, table.rows)
    if table.screen_quoted_rows:
        lines.append(f"| *{QUOTED_SECTION_TITLE}* |" + " |" * value_column_count)
        lines += map(_render_row, table.screen_quoted_rows)
    return "\n".join(lines)


def render_markdown(title: str, tables: list[Table], figures: list[FigureFile]) -> str:
    """Render a report as Markdown.

    Args:
        title: The top-level heading.
        tables: The tables.
        figures: The figures, which are linked by file name.

    Returns:
        The document.
    """
    blocks = [f"# {_escape_text(title)}"]
    for table in tables:
        heading = _escape_text(table.title)
        blocks += [f"## {heading}", _render_table(table), _escape_text(table.screen_caption)]
    for file in figures:
        heading = _escape_text(file.title)
        blocks += [f"## {heading}", f"![{heading}]({file.path.name})", _escape_text(file.caption)]
    return "\n\n".join(blocks) + "\n"
