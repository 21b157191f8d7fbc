"""The command ``pointmend profile``."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointmend.errors import InputError, check_integer
from pointmend.utils.error_reporting import report_error

if TYPE_CHECKING:
    from pointmend.experiments.profiles import ProfileJob

_DESCRIPTION = """\
Measure a network's parameters, MACs, latency and peak memory, in float32. The network of a run
also gets profile.json in its run directory, from which `pointmend report` makes columns.

examples:
  pointmend profile model=pcn,pointr,adapointr
  pointmend profile model=sfa_rfa size=small model.levels=3
  pointmend profile ckpt=runs/first/checkpoints/best.ckpt --device cuda --batch-size 32
  pointmend profile runs/sweep
"""
# The heading, the unit and the number format of each column.
_COLUMNS = {
    "output_points": ("Output points", 1, ",.0f"),
    "parameters": ("Parameters (M)", 1e6, ".3f"),
    "macs": ("MACs (G)", 1e9, ".3f"),
    "fused_macs": ("Fused MACs (G)", 1e9, ".3f"),
    "latency_ms": ("Latency (ms)", 1, ".1f"),
    "peak_memory_bytes": ("Memory (MB)", 1e6, ".1f"),
}
_LEGEND = """
MACs are for one cloud in the published graph; fused MACs are those that pointmend runs.
Latency and peak memory: fused, in float32, at batch size {batch_size}, on {device}."""


def add_parser(commands: Any) -> None:
    """Add the command's parser.

    Args:
        commands: The main parser's subparsers.
    """
    parser = commands.add_parser(
        "profile",
        help="measure parameters, MACs, latency and peak memory",
        description=_DESCRIPTION,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "targets",
        nargs="+",
        metavar="TARGET",
        help="model=NAME or ckpt=FILE, with any size=, data=, experiment=, variant= and "
        "model.<argument>=; or directories of runs",
    )
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="your own config files")
    parser.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    parser.add_argument(
        "--batch-size", type=int, default=1, metavar="B", help="for latency and memory (default: 1)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object per network")
    parser.set_defaults(run=run_profile)


def _iterate_jobs(
    targets: Sequence[str], config_directory: Path | None
) -> Iterator["ProfileJob | Exception"]:
    """Yield the networks of ``targets``, and the error of each run that cannot be loaded."""
    from pointmend.experiments import profiles

    overrides = [target for target in targets if "=" in target and not Path(target).is_dir()]
    if len(overrides) == len(targets):
        yield from profiles.iterate_configured_jobs(overrides, config_directory)
        return
    for target in targets:
        if not Path(target).is_dir():
            raise InputError(
                f"{target}: is not a directory; give directories of runs, or model= or ckpt="
            )

    from pointmend.report.runs import find_runs

    for run in [run for target in targets for run in find_runs(Path(target))]:
        try:
            job = profiles.load_run_job(run.directory)
        except InputError as error:
            yield InputError(f"{run.directory}: {error}")
            continue
        if job is None:
            print(f"{run.directory}: skipped, as it has no model file", file=sys.stderr)
        else:
            yield job


def _format_table(records: Sequence[dict[str, Any]]) -> str:
    """Format the profiles with a row for each, and a legend."""
    rows = [["Network", *(heading for heading, _, _ in _COLUMNS.values())]]
    for record in records:
        cells = [format(record[key] / unit, spec) for key, (_, unit, spec) in _COLUMNS.items()]
        rows.append([record["label"], *cells])
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        "  ".join([label.ljust(label_width), *map(str.rjust, cells, widths)])
        for label, *cells in rows
    ]
    return "\n".join([*lines, _LEGEND.format_map(records[0])])


def run_profile(options: argparse.Namespace) -> int:
    """Profile each network, and print the results.

    Args:
        options: The parsed arguments.

    Returns:
        The exit status, which is 1 if any network failed.
    """
    from pointmend.experiments.profiles import record_profile
    from pointmend.profiling import profile_network
    from pointmend.utils.devices import check_device

    check_integer("--batch-size", options.batch_size)
    check_device(options.device)
    records = []
    exit_status = 0
    for job in _iterate_jobs(options.targets, options.config_dir):
        if isinstance(job, Exception):
            report_error(job)
            exit_status = 1
            continue
        try:
            profile = profile_network(job.network, options.device, options.batch_size, job.n_points)
        except InputError as error:
            report_error(error, f"{job.label}: ")
            exit_status = 1
            continue
        records.append({"label": job.label, **record_profile(job, profile)})
    if records:
        print("\n".join(map(json.dumps, records)) if options.json else _format_table(records))
    return exit_status
