"""``report.html``, a self-contained page with the tables, the figures and a 3D viewer."""

import base64
from collections.abc import Iterable
from html import escape
from typing import Any

from pointmend.report.figures.base import FigureFile
from pointmend.report.tables.base import QUOTED_SECTION_TITLE, Cell, Table
from pointmend.viz.viewer import render_page_header, render_viewer

_STYLE = """
img { max-width: 100%; max-height: 90rem }
.quoted { border-top: 1px solid; color: #555; font-style: italic }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
thead { border-bottom: 1px solid }
th, td { padding: .3rem .6rem; text-align: left }
tbody tr:nth-child(even) { background: #f3f4f6 }
.numeric :is(td, th) + :is(td, th) { text-align: right }
.numeric td + td { white-space: nowrap }
"""


def _render_cell(cell: Cell, tag: str) -> str:
    """Render one ``td`` or ``th`` element, in bold if it is the best value."""
    text = f"<b>{escape(cell.text)}</b>" if cell.is_best else escape(cell.text)
    return f"<{tag}>{text}</{tag}>"


def _render_rows(rows: Iterable[list[Cell]], tag: str = "td") -> str:
    """Render one ``tr`` element for each row."""
    contents = ("".join(_render_cell(cell, tag) for cell in cells) for cells in rows)
    return "".join(f"<tr>{content}</tr>" for content in contents)


def _render_table(table: Table) -> str:
    """Render a table with its title and caption."""
    sections = f"<thead>{_render_rows([table.screen_headings], 'th')}</thead>"
    sections += f"<tbody>{_render_rows(table.rows)}</tbody>"
    if table.screen_quoted_rows:
        title_row = f'<tr><th colspan="{len(table.columns)}">{QUOTED_SECTION_TITLE}</th></tr>'
        sections += (
            f'<tbody class="quoted">{title_row}{_render_rows(table.screen_quoted_rows)}</tbody>'
        )
    css_class = "numeric" if table.is_numeric else ""
    return (
        f"<h2>{escape(table.title)}</h2>"
        f'<div class="scroll"><table class="{css_class}">{sections}</table></div>'
        f"<p>{escape(table.screen_caption)}</p>"
    )


def _render_figure(file: FigureFile) -> str:
    """Render a figure with its title and caption. The PNG file is embedded."""
    title = escape(file.title)
    encoded_image = base64.b64encode(file.path.read_bytes()).decode()
    return (
        f'<h2>{title}</h2><img alt="{title}" src="data:image/png;base64,{encoded_image}">'
        f"<p>{escape(file.caption)}</p>"
    )


def render_html(
    title: str,
    tables: list[Table],
    figures: list[FigureFile],
    viewer_samples: list[dict[str, Any]],
) -> str:
    """Render a report as one HTML page that loads no other file.

    Args:
        title: The page's title.
        tables: The tables.
        figures: The figures, whose PNG files must exist.
        viewer_samples: The result of ``build_viewer_samples``. If empty, there is no viewer.

    Returns:
        The page.
    """
    parts = [render_page_header(title, _STYLE)]
    parts += map(_render_table, tables)
    parts += map(_render_figure, figures)
    if viewer_samples:
        parts.append("<h2>Samples</h2>")
        parts.append(render_viewer(viewer_samples, "Validation shape", "Each row's first seed."))
    return "\n".join([*parts, "</html>\n"])
