"""Compare completing ten million colored points, from file to file, with only copying the file.

The copy reads and writes PLY or LAZ with the format's own library. Each is timed in a new process,
after its imports and a small file. Memory is the increase of the process's peak, over the size of
the points' records as the library holds them.
"""

import argparse
import contextlib
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
from plyfile import PlyData, PlyElement

from benchmarks.timing import describe_machine, print_header, print_row
from pointmend.cli.main import main as run_command
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.synthetic import generate_shape

COLOR_CHANNELS = ("red", "green", "blue")
WARMUP_POINT_COUNT = 60_000  # enough for the command to load the numba kernels


class Usage(NamedTuple):
    """Resources that a process has used."""

    wall_seconds: float
    cpu_seconds: float
    peak_bytes: float


def write_scan(path, point_count):
    """Write one side of a car, in scan-line order, and return the size of its records in bytes."""
    rng = np.random.default_rng(0)
    candidate_count = 2 * point_count + point_count // 4 + 1000
    points = sample_surface(generate_shape("car", 0), candidate_count, rng)
    points = 5 * points[points[:, 2] > 0][:point_count]
    points = points[np.argsort(points[:, 0] + 10 * (points[:, 1] * 500).round())]
    colors = (127 + 100 * np.sin(3 * points) + rng.integers(-8, 8, points.shape)).astype(np.uint8)
    if path.suffix == ".ply":
        records = np.rec.fromarrays([*points.T, *colors.T], names=[*"xyz", *COLOR_CHANNELS])
        PlyData([PlyElement.describe(records, "vertex")]).write(path)
        return records.nbytes
    las = laspy.create(point_format=7, file_version="1.4")
    las.header.scales = np.full(3, 1e-4)
    las.x = points[:, 0]
    las.y = -points[:, 2]
    las.z = points[:, 1]
    for name, values in zip(COLOR_CHANNELS, colors.T, strict=True):
        las[name] = values * np.uint16(257)
    las.return_number[:] = 1
    las.number_of_returns[:] = 1
    las.write(path)
    return las.points.array.nbytes


def copy_with_plyfile(input_path, output_path):
    PlyData.read(input_path).write(output_path)


def copy_with_trimesh(input_path, output_path):
    import trimesh

    trimesh.load(input_path, process=False).export(output_path)


def copy_with_laspy(input_path, output_path):
    laspy.read(input_path).write(output_path)


def complete_with_pointmend(input_path, output_path):
    with contextlib.redirect_stdout(None):
        if run_command(["complete", str(input_path), "-o", str(output_path)]):
            raise SystemExit(1)


BASELINES = {
    ".laz": {"laspy": copy_with_laspy},
    ".ply": {"plyfile": copy_with_plyfile, "trimesh": copy_with_trimesh},
}


def get_usage():
    """Read this process's clocks and peak memory."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
    return Usage(time.perf_counter(), time.process_time(), peak_bytes)


def measure_usage(convert_file, warmup_path, input_path):
    """Return the ``Usage`` of ``convert_file`` on ``input_path``, after a call on a small file."""
    output_path = input_path.with_stem("out")
    convert_file(warmup_path, output_path)
    start = get_usage()
    convert_file(input_path, output_path)
    usage = Usage(*np.subtract(get_usage(), start))
    output_path.unlink()
    return usage


def run_in_new_process(function, *arguments):
    """Call a function in a spawned process, and return its result."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def benchmark_format(suffix, point_count, repeat_count):
    """Print one row for each baseline of a format, from the medians of interleaved runs."""
    converters = [complete_with_pointmend, *BASELINES[suffix].values()]
    with tempfile.TemporaryDirectory() as directory:
        warmup_path = Path(directory, "small" + suffix)
        input_path = Path(directory, "large" + suffix)
        write_scan(warmup_path, WARMUP_POINT_COUNT)
        data_bytes = run_in_new_process(write_scan, input_path, point_count)
        runs = [
            [
                run_in_new_process(measure_usage, converter, warmup_path, input_path)
                for converter in converters
            ]
            for _ in range(repeat_count)
        ]
    completion, *baselines = (Usage(*medians) for medians in np.median(runs, 0))
    for library, baseline in zip(BASELINES[suffix], baselines, strict=True):
        values = (
            baseline.wall_seconds,
            completion.wall_seconds,
            completion.wall_seconds / baseline.wall_seconds,
            completion.cpu_seconds / baseline.cpu_seconds,
            completion.peak_bytes / data_bytes,
        )
        print_row(f"{suffix[1:].upper()}, {library}", *(f"{value:.2f}" for value in values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(describe_machine())
    columns = ("Library (s)", "`complete` (s)", "Ratio", "In processor time", "Memory / data")
    print_header("Format and library", *columns)
    for suffix in BASELINES:
        benchmark_format(suffix, options.points, options.repeats)


if __name__ == "__main__":
    main()
