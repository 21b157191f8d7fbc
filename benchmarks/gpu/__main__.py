"""Verify and time every model and operator on one GPU, and write the results and their tables."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

import torch

from benchmarks.gpu.runner import run_tasks
from benchmarks.gpu.tables import format_tables, insert_tables
from benchmarks.reference_networks import REFERENCES
from benchmarks.timing import describe_machine
from pointmend.utils.files import atomic_path
from tests.helpers import TRAINABLE_MODELS

# Compiling takes minutes, so by default only these are timed in that mode. They are timed first.
COMPILED_MODELS = ["sfa_rfa", "vepcn", "adapointr"]
TIMED_MODELS = list(dict.fromkeys([*COMPILED_MODELS, *REFERENCES, "mend_solid"]))
CHECK_TIME_FRACTION = 0.45
GPU_BYTES_PER_PROCESS = 4e9


def list_commands(task, models=(None,)):
    """Return the command of ``task`` for each of ``models``, by the task's name."""
    argument_lists = [[task, model] if model else [task] for model in models]
    return {
        " ".join(arguments): [sys.executable, "-m", "benchmarks.gpu.worker", *arguments]
        for arguments in argument_lists
    }


def run_verification(models, compiled_models, timeout, process_count):
    """Run the checks in parallel, and then each timing alone. Return all records."""
    start = time.monotonic()
    compiled_models = [model for model in compiled_models if model in models]
    checks = list_commands("precompile", compiled_models) | list_commands("check", models)
    records = run_tasks(checks, process_count, start + CHECK_TIME_FRACTION * timeout)
    timings = list_commands("operators")
    for model in (model for model in TIMED_MODELS if model in models):
        timings |= list_commands("steps", [model])
        if model in compiled_models:
            timings |= list_commands("compiled-steps", [model])
    return records + run_tasks(timings, 1, start + timeout)


def parse_arguments(arguments):
    """Parse the command line."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=TRAINABLE_MODELS, default=TRAINABLE_MODELS)
    parser.add_argument("--compiled", nargs="*", choices=TIMED_MODELS, default=COMPILED_MODELS)
    parser.add_argument("--timeout", type=float, default=570, help="seconds for all tasks")
    parser.add_argument("--output", type=Path, default=Path("runs/verify-gpu.json"))
    parser.add_argument("--docs", type=Path, help="a page whose results block gets the tables")
    return parser.parse_args(arguments)


def count_processes():
    """Return how many checks the cores and the GPU's free memory can run at once."""
    free_bytes, _ = torch.cuda.mem_get_info()
    return max(1, min(len(os.sched_getaffinity(0)), int(free_bytes / GPU_BYTES_PER_PROCESS)))


def main(arguments=None):
    """Run the verification, and return 1 if a check failed or a task did not finish."""
    options = parse_arguments(arguments)
    if not torch.cuda.is_available():
        print("torch sees no CUDA device", file=sys.stderr)
        return 1
    start = time.monotonic()
    records = run_verification(options.models, options.compiled, options.timeout, count_processes())
    seconds = time.monotonic() - start
    results = {"machine": describe_machine(), "seconds": seconds, "records": records}
    with atomic_path(options.output) as temporary_path:
        temporary_path.write_text(json.dumps(results, indent=1))
    if options.docs:
        with atomic_path(options.docs) as temporary_path:
            temporary_path.write_text(insert_tables(options.docs.read_text(), results))
    print(format_tables(results))
    failure_count = sum(not record.get("passed", True) for record in records)
    print(f"{failure_count} of {len(records)} records failed; see {options.output}")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
