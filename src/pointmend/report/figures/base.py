"""A figure of a report, with its caption and its files."""

from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure


class FigureFile(NamedTuple):
    """A figure to be saved and included in a report.

    Attributes:
        figure: The drawing.
        title: Its title.
        caption: Notes on how to read it.
        path: Its PNG file.
        for_print: Whether it is also saved as a PDF file, for the LaTeX document.
    """

    figure: Figure
    title: str
    caption: str
    path: Path
    for_print: bool = False

    @property
    def paths(self) -> list[Path]:
        """Every file to which the figure is saved."""
        return [self.path.with_suffix(".pdf"), self.path] if self.for_print else [self.path]
