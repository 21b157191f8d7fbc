"""``pointmend report``: tables, figures, curves and a 3D viewer for the runs under a directory."""

from pointmend.report.figures.qualitative import FigureOptions
from pointmend.report.layout import TableOptions
from pointmend.report.writer import write_report

__all__ = ["FigureOptions", "TableOptions", "write_report"]
