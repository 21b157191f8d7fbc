"""Time complete commands, each in a new process."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import pointmend
from benchmarks.timing import describe_machine, measure_seconds, print_header, print_row
from pointmend import io
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.geometry.surfaces import random_scan
from pointmend.synthetic import generate_shape

SCAN_COUNT = 100
LARGE_SCAN_POINTS = 5_000_000
SWEEP_JOB_COUNT = 5


def time_python(*arguments, repeats=1, **environment):
    """Return the median seconds of ``python ARGUMENTS``, with further environment variables."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *map(str, arguments)],
            check=True,
            capture_output=True,
            env=os.environ | environment,
        )
        durations.append(time.perf_counter() - start)
    return median(durations)


def time_completion(directory):
    """Yield a label and the seconds for each way to complete scans, with files in ``directory``."""
    rng = np.random.default_rng(0)
    for index in range(SCAN_COUNT):
        scan = random_scan(generate_shape("chair", index), rng)
        io.write_points(directory / "scans" / f"{index}.pcd", scan)
    large_scan = sample_surface(generate_shape("car", 0), LARGE_SCAN_POINTS, rng)
    io.write_points(directory / "large.ply", large_scan)
    model = pointmend.load("default")
    for frame in ("canonical", "auto"):
        seconds = measure_seconds(partial(model.complete, scan, frame=frame))
        yield f"`complete()` of one scan, {frame}", seconds

    complete = ("-m", "pointmend", "complete", "-o", f"{directory}/out/")
    complete_one_scan = (*complete, directory / "scans" / "0.pcd")
    yield "`import torch`, for comparison", time_python("-c", "import torch", repeats=5)
    yield "`complete`, one scan", time_python(*complete_one_scan, repeats=5)
    cold_seconds = time_python(*complete_one_scan, NUMBA_CACHE_DIR=f"{directory}/kernels")
    yield "The same, the first time ever", cold_seconds
    yield f"`complete`, {SCAN_COUNT} scans", time_python(*complete, directory / "scans")
    yield "`complete`, 5 million points", time_python(*complete, directory / "large.ply")


def time_experiments(directory):
    """Yield a label and the seconds for an evaluation and for sweeps, run in ``directory``."""
    evaluate = ("-m", "pointmend", "evaluate", "ckpt=default", f"run_dir={directory}/scores")
    evaluation_seconds = time_python(*evaluate, "data.test_shapes=1200")
    yield "`evaluate`, 1,200 shapes of 16,384 points", evaluation_seconds

    tiny_run = ("size=small", "data.train_shapes=16", "data.val_shapes=8", "trainer.max_steps=1")
    sweep = ("-m", "pointmend", "train", "-m", "model=pcn", *tiny_run)
    one_job_seconds = time_python(*sweep, "seed=0", f"run_dir={directory}/one_job")
    yield "A sweep of one job of one step", one_job_seconds
    sweep_seconds = time_python(
        *sweep, f"seed=range({SWEEP_JOB_COUNT})", f"run_dir={directory}/sweep"
    )
    yield "Each further job", (sweep_seconds - one_job_seconds) / (SWEEP_JOB_COUNT - 1)


def main() -> None:
    print(describe_machine())
    print_header("Work", "Seconds")
    print_row("`--help`", f"{time_python('-m', 'pointmend', '--help', repeats=5):.2f}")
    with tempfile.TemporaryDirectory() as directory:
        os.environ["POINTMEND_CACHE"] = f"{directory}/cache"
        for time_commands in (time_completion, time_experiments):
            for label, seconds in time_commands(Path(directory)):
                print_row(label, f"{seconds:.3g}")


if __name__ == "__main__":
    main()
