"""The command ``pointmend complete``.

Its functions import lazily, so that ``--help`` and errors in the paths do not wait for torch.
"""

import argparse
import json
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointmend.cli import scenes
from pointmend.cli.up_axis import add_up_argument, get_up_axis
from pointmend.errors import InputError
from pointmend.utils.error_reporting import report_error

if TYPE_CHECKING:
    from pointmend.inference.files import FileCompleter
    from pointmend.io.batch_paths import FileJob, OutputPlanner
    from pointmend.structures import Mesh

# Up to these sizes, searching with scipy takes less time than compiling the numba kernels.
_MAX_SCANS_FOR_SCIPY = 8
_MAX_POINTS_FOR_SCIPY = 50_000  # of one scan, in the input or the output
_MIN_SCENE_VERTEX_COUNT = 10_000  # a coarser mesh's vertices do not sample its surface


def add_parser(commands: Any) -> None:
    """Add the command's parser.

    Args:
        commands: The main parser's subparsers.
    """
    parser = commands.add_parser(
        "complete",
        help="complete partial scans",
        description="Complete scans. The result is in each scan's own frame and units.",
    )
    parser.add_argument(
        "scans",
        metavar="SCAN",
        nargs="+",
        help="a file (PCD, PLY, XYZ, PTS, CSV, TXT, NPY, NPZ, H5, KITTI .bin, LAS, LAZ, E57, PTX, "
        "a mesh or a depth image), a directory of them, or a pattern such as 'scans/**/*.ply'",
    )
    parser.add_argument(
        "-o",
        "--out",
        required=True,
        help="a file, whose suffix selects the format, or a directory, where each scan keeps "
        "its name; STL, OBJ, GLB and OFF files are meshes",
    )
    parser.add_argument(
        "--mesh", action="store_true", help="write watertight meshes to PLY files or to a directory"
    )
    parser.add_argument(
        "--remesh",
        action="store_true",
        help="complete a mesh as a scan of its surface "
        "(default: keep its triangles, and close only its holes)",
    )
    parser.add_argument(
        "--model",
        default="default",
        metavar="PATH",
        help="a checkpoint, an exported model or hf://OWNER/NAME "
        "(default: the weights in this package)",
    )
    parser.add_argument(
        "--condition",
        action="append",
        default=[],
        type=_parse_condition,
        metavar="NAME=VALUE",
        help="an input of a conditioned model: a category, text, numbers, or a .npy, .png, .jpg or "
        ".txt file; normals and colors come from the scan",
    )
    parser.add_argument(
        "--points",
        type=int,
        metavar="N",
        help="write exactly N points, subsampling a large scan "
        "(default: every measured point, and filled ones at a density that matches them)",
    )
    parser.add_argument(
        "--frame",
        choices=("auto", "box", "canonical"),
        default="auto",
        help="auto (default): any units, offset and heading; "
        "box: keep the scan's heading, for a model that cannot estimate the pose itself; "
        "canonical: the scan is already in the canonical frame, as PCN's are",
    )
    up_help = "the scan's up axis; auto (default): the file's own, or else an estimate"
    add_up_argument(parser, up_help, "auto")
    parser.add_argument(
        "--columns",
        metavar="X,Y,Z",
        help="the columns of a table or array that hold x, y and z, by name or by number from 1",
    )
    parser.add_argument(
        "--device", default="cpu", help="where the network runs, such as cuda (default: cpu)"
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace files that pointmend did not write or that were edited, but never an input",
    )
    parser.add_argument(
        "--preview",
        type=Path,
        metavar="FILE",
        help="show the results: a .png of the first 16, or an interactive .html of the first 200",
    )
    parser.add_argument(
        "--network-only",
        action="store_true",
        help="write only the network's points, and none of the scan's own",
    )
    scenes.add_scene_arguments(parser)
    parser.set_defaults(run=run_complete)


def _parse_condition(argument: str) -> tuple[str, Any]:
    """Split ``NAME=VALUE``, and convert the value to a path or to numbers if it is one."""
    from pointmend.io.conditions import CONDITION_SUFFIXES

    name, separator, text = argument.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, got {argument!r}")
    if text.lower().endswith(CONDITION_SUFFIXES):
        return name, Path(text).expanduser()
    with suppress(ValueError):
        return name, json.loads(text)
    return name, text


def run_complete(options: argparse.Namespace) -> int:
    """Complete the scans. A scan that fails is reported, and the others are still completed.

    Args:
        options: The parsed arguments.

    Returns:
        The exit status, which is 1 if any scan failed.
    """
    from pointmend.io.batch_paths import OutputPlanner

    options.up = get_up_axis(options)
    outputs = OutputPlanner(options.out, options.overwrite)
    scans, failure_count = _find_input_scans(options, outputs)
    outputs.protect_inputs(
        [Path(options.model).expanduser(), *scenes.list_auxiliary_inputs(options)]
    )
    scenes.check_scene_arguments(options, len(scans))
    options.mesh |= outputs.is_mesh_file
    if options.mesh and (options.points is not None or options.network_only):
        raise InputError("--points and --network-only select points, and do not apply to a mesh")
    jobs = outputs.plan_jobs(scans, options.mesh)
    if not jobs:
        return 1
    failure_count += _run_jobs(jobs, _build_file_completer(options, outputs), options)
    return 1 if failure_count else 0


def _find_input_scans(
    options: argparse.Namespace, outputs: "OutputPlanner"
) -> tuple[dict[Path, Path], int]:
    """Expand the scan arguments as ``find_scans`` does, and count those that match no scan."""
    from pointmend.io.batch_paths import find_scans

    scans: dict[Path, Path] = {}
    failure_count = 0
    for argument in options.scans:
        try:
            matches, skipped = find_scans(argument, options.out, options.camera is not None)
        except InputError as error:
            report_error(error)
            failure_count += 1
            continue
        scans |= matches
        outputs.protect_inputs(matches, skipped)
    return scans, failure_count


def _build_file_completer(options: argparse.Namespace, outputs: "OutputPlanner") -> "FileCompleter":
    """Check the remaining options, and then load the model."""
    from pointmend import inference
    from pointmend.inference.completer import check_completion_options
    from pointmend.inference.files import FileCompleter

    check_completion_options(options.points, options.frame, options.up)
    preview = None
    if options.preview:
        from pointmend.viz.preview import Preview

        preview = Preview(options.preview)
        outputs.check_writable(options.preview)
    return FileCompleter(
        inference.load(options.model, options.device, dict(options.condition)),
        outputs,
        preview,
        n_points=options.points,
        frame=options.frame,
        up=options.up,
        keep_scan=not options.network_only,
        writes_meshes=options.mesh,
    )


def _use_backend_for(scan_count: int, point_count: int) -> AbstractContextManager[None]:
    """Select scipy for a short job, which then does not wait for the compiler, or else numba."""
    from pointmend.ops.dispatch import use_cpu_backend

    is_short = scan_count <= _MAX_SCANS_FOR_SCIPY and point_count <= _MAX_POINTS_FOR_SCIPY
    return use_cpu_backend("scipy" if is_short else "numba")


def _run_jobs(
    jobs: "list[FileJob]", completer: "FileCompleter", options: argparse.Namespace
) -> int:
    """Complete each scan, print its summary, and save the preview. Return the failure count."""
    from tqdm import tqdm

    failure_count = 0
    disable_progress_bar = None if len(jobs) > 1 else True  # None shows it only on a terminal
    for job in tqdm(jobs, unit="scan", disable=disable_progress_bar):
        try:
            lines = _run_job(job, len(jobs), completer, options)
        except (InputError, OSError) as error:
            report_error(error)
            failure_count += 1
            continue
        tqdm.write("\n  ".join(lines))
    with _use_backend_for(len(jobs), 0):
        previewed_count = completer.save_preview()
    if previewed_count:
        print(f"{options.preview} shows {previewed_count} of {len(jobs)}")
    return failure_count


def _run_job(
    job: "FileJob", job_count: int, completer: "FileCompleter", options: argparse.Namespace
) -> list[str]:
    """Read a scan, and complete it as one object or as a scene. Return the lines to print."""
    from pointmend.io.meshes import read_mesh_with_faces

    output_count = options.points or 0
    mesh = read_mesh_with_faces(job.input_path)
    if mesh is not None and not scenes.has_scene_flags(options):  # masks refer to the vertices
        with _use_backend_for(job_count, max(len(mesh.vertices), output_count)):
            return _complete_mesh(job, mesh, completer, options)
    cloud = scenes.read_scan(job.input_path, options)
    with _use_backend_for(job_count, max(len(cloud), output_count)):
        segmentation = scenes.segment_scan(job.input_path, cloud, options)
        if segmentation is None:
            return completer.complete_object(job, cloud)
        return completer.complete_scene(job, segmentation, len(cloud))


def _complete_mesh(
    job: "FileJob", mesh: "Mesh", completer: "FileCompleter", options: argparse.Namespace
) -> list[str]:
    """Repair a mesh, or complete it as a scan or as a scene. Return the lines to print."""
    from pointmend.inference.repair import OpenMesh
    from pointmend.utils.error_context import prefix_input_errors

    with prefix_input_errors(job.input_path):
        open_mesh = OpenMesh(mesh)
    if options.remesh or options.network_only:
        return completer.complete_object(job, open_mesh.sample_surface())
    # Only a scan with a large opening can be a room or a table top rather than one object.
    cloud = open_mesh.mesh.to_cloud()
    is_scan = open_mesh.has_large_holes and len(cloud) >= _MIN_SCENE_VERTEX_COUNT
    segmentation = scenes.segment_scan(job.input_path, cloud, options) if is_scan else None
    if segmentation is None:
        return completer.repair_mesh(job, open_mesh)
    return completer.complete_scene(job, segmentation, len(cloud))
