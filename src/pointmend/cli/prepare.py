"""The arguments of ``pointmend prepare``."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from pointmend.cli.up_axis import add_up_argument, get_up_axis
from pointmend.errors import InputError, check_integer


def add_parser(commands: Any) -> None:
    """Register the subcommand.

    Args:
        commands: The result of ``ArgumentParser.add_subparsers``.
    """
    parser = commands.add_parser(
        "prepare",
        help="make a dataset from meshes, complete clouds or KITTI's downloads",
        description="Convert meshes or complete clouds to a training set for data=folder, or crop "
        "the cars from KITTI's raw drives or object benchmark for data=kitti. "
        "Run it again to resume after an interruption, or to apply changes in the source.",
    )
    parser.add_argument(
        "source",
        type=Path,
        help="a directory, whose subdirectories are categories, or an HDF5 file of shapes",
    )
    parser.add_argument("output_directory", metavar="out", type=Path, help="a new directory")
    parser.add_argument(
        "--points",
        type=int,
        default=16384,
        help="maximum number of points of a complete shape (default: 16384)",
    )
    parser.add_argument(
        "--views", type=int, default=8, help="number of scans of each shape (default: 8)"
    )
    add_up_argument(parser, "the shapes' up axis (default: y)")
    parser.add_argument(
        "--labels",
        choices=("part", "pcn"),
        help="name an HDF5 file's labels as ShapeNet-part or PCN does (default: keep the numbers)",
    )
    parser.add_argument(
        "--workers", type=int, help="number of worker processes (default: one for each core)"
    )
    parser.set_defaults(run=run_prepare)


def run_prepare(options: argparse.Namespace) -> int:
    """Prepare the dataset, and print what was written.

    Args:
        options: The parsed arguments.

    Returns:
        The exit status.
    """
    source = options.source
    output_directory = options.output_directory
    up = get_up_axis(options) or "y"
    if not source.exists():
        raise InputError(f"{source}: no such file or directory")
    check_integer("--workers", options.workers or 0, 0)

    # Imported here, so that --help and argument errors do not wait for torch.
    from pointmend.data.prepare import is_kitti_download, prepare_kitti, prepare_shapes
    from pointmend.viz.tiles import save_contact_sheet

    if is_kitti_download(source):
        summary = prepare_kitti(source, output_directory, options.workers)
    else:
        summary = prepare_shapes(
            source,
            output_directory,
            point_count=options.points,
            view_count=options.views,
            up=up,
            label_scheme=options.labels,
            worker_count=options.workers,
        )
    print(summary.format_text(output_directory))
    if not summary.shape_count:
        raise InputError(f"{source}: nothing in it could be prepared")
    sheet_path = output_directory / "contact_sheet.png"
    save_contact_sheet(summary.examples, sheet_path)
    print(f"{sheet_path} shows {len(summary.examples)} of them; check that they stand upright")
    root_override = shlex.quote(f"data.root={output_directory}")
    print(f"Use it with data={summary.dataset_name} {root_override}")
    return 0
