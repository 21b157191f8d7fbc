"""The arguments of ``pointmend report``."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any

from pointmend.errors import InputError, check_integer, check_number

_MIN_ERROR_RANGE = 1e-6
_MAX_DECIMALS = 12


def _split_names(text: str) -> list[str]:
    """Split a comma-separated list, and drop its empty items."""
    return [name.strip() for name in text.split(",") if name.strip()]


def _parse_position(text: str) -> tuple[float, float]:
    """Parse ``X,Y``, two numbers from 0 to 1."""
    with suppress(ValueError):
        x, y = map(float, text.split(","))
        if 0 <= x <= 1 and 0 <= y <= 1:
            return x, y
    raise argparse.ArgumentTypeError(f"expected X,Y with two numbers from 0 to 1, got {text!r}")


def add_parser(commands: Any) -> None:
    """Register the subcommand.

    Args:
        commands: The result of ``ArgumentParser.add_subparsers``.
    """
    parser = commands.add_parser(
        "report",
        help="tables and plots of a run or sweep",
        description="Write report.md, report.tex, report.csv, report.html, a LaTeX file for each "
        "table, and the figures, as PDF and PNG, into DIR, from every run under it.",
    )
    parser.add_argument("directory", metavar="DIR", type=Path)
    parser.add_argument(
        "--baseline",
        metavar="TEXT",
        help="compare with the row whose label contains TEXT (default: that of the first job)",
    )
    parser.add_argument(
        "--rows",
        metavar="A,B",
        type=_split_names,
        action="extend",
        default=[],
        help="show these rows, in this order: each a label, a part of one or key=value, or "
        "`quoted` for all quoted rows",
    )
    parser.add_argument(
        "--columns",
        metavar="A,B",
        type=_split_names,
        action="extend",
        default=[],
        help="show these columns, in this order: scores such as cd_l1 and f_score, parameters, "
        "macs, latency, memory, seeds, difference, mean, categories or evaluations",
    )
    parser.add_argument(
        "--rename",
        metavar=("OLD", "NEW"),
        nargs=2,
        action="append",
        default=[],
        help="rename a row, a column or a plot's axis; can be repeated",
    )
    parser.add_argument(
        "--decimals", metavar="N", type=int, help="the decimal places of the primary score"
    )
    parser.add_argument(
        "--quoted",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="a CSV file of quoted scores, with a header such as method,source,CD-L1 "
        "(default: DIR/quoted.csv, if it exists)",
    )
    parser.add_argument(
        "--shapes",
        metavar="A,B",
        type=_split_names,
        action="extend",
        default=[],
        help="the figure's rows, as category/id or id, or `worst` for the baseline's five worst "
        "(default: typical ones)",
    )
    parser.add_argument(
        "--error",
        metavar="MAX",
        type=float,
        nargs="?",
        const=0.04,
        help="color outputs by their distance to the target, from 0 to MAX (default: 0.04)",
    )
    parser.add_argument(
        "--view",
        metavar=("AZIMUTH", "ELEVATION"),
        type=float,
        nargs=2,
        default=(50, 25),
        help="the figure's camera, in degrees (default: 50 25)",
    )
    parser.add_argument(
        "--zoom",
        metavar="X,Y",
        type=_parse_position,
        nargs="*",
        help="add zoom insets, centered at X,Y for each of the figure's rows: fractions of a cell "
        "from its top left corner (default: where the errors are largest)",
    )
    parser.add_argument(
        "--stages",
        metavar="A,B",
        type=_split_names,
        nargs="?",
        const=[],
        help="also draw the baseline network's stages, such as input,known,missing (default: all)",
    )
    parser.add_argument(
        "--plot",
        metavar="KEY",
        help="plot the score against this config key (default: a swept numeric key)",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace files named like the report's that were edited, or that it did not write",
    )
    parser.set_defaults(run=run_report)


def run_report(options: argparse.Namespace) -> int:
    """Write the report, and print the paths of its files.

    Args:
        options: The parsed arguments.

    Returns:
        The exit status.
    """
    if not options.directory.is_dir():
        raise InputError(f"{options.directory}: no such directory")
    if options.error is not None:
        check_number("--error", options.error, _MIN_ERROR_RANGE)
    if options.decimals is not None:
        check_integer("--decimals", options.decimals, 0, _MAX_DECIMALS)
    if not all(old.strip() and new.strip() for old, new in options.rename):
        raise InputError("--rename: OLD and NEW must not be empty")
    azimuth, elevation = options.view
    check_number("--view: the azimuth", azimuth, -360, 360)
    check_number("--view: the elevation", elevation, -90, 90)

    # Imported here, so that --help and argument errors do not wait for torch.
    from pointmend.report import FigureOptions, TableOptions, write_report

    paths = write_report(
        options.directory,
        baseline=options.baseline,
        quoted_paths=options.quoted,
        plot_key=options.plot,
        figure_options=FigureOptions(
            options.shapes, options.error, (azimuth, elevation), options.zoom, options.stages
        ),
        overwrite=options.overwrite,
        table_options=TableOptions(
            options.rows, options.columns, dict(options.rename), options.decimals
        ),
    )
    print(*paths, sep="\n")
    return 0
