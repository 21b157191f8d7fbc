"""Compile the training step of each model with Inductor, compare it with eager mode, and time it.

Usage: python -m benchmarks.compilation [MODEL ...] [--quick] [--paths accelerator cpu]

The models have their minimal size. The exit status is 1 if one fails to compile as one graph,
compiles twice, or differs from eager mode. The disk cache starts empty. Name a model twice to time
a run that finds it in the cache.
"""

import argparse
import os
import sys
import tempfile
import traceback

import torch

from benchmarks.timing import describe_machine, print_header, print_row
from pointmend.ops import device_paths
from tests.helpers import TRAINABLE_MODELS, build_minimal_module
from tests.networks.compilation import QUICK_BUILD_OPTIONS, TOLERANCE, compare_compiled_step


def get_cpu_seconds() -> tuple[float, float]:
    """Return the CPU time of this process, and that of its finished children."""
    times = os.times()
    return times.user + times.system, times.children_user + times.children_system


def check_model(model: str, paths: str, device: str) -> bool:
    """Print the row of one model, and return whether it passed."""
    device_paths.CPU_PATHS_ENABLED = paths == "cpu"
    torch.manual_seed(0)
    torch.compiler.reset()
    module = build_minimal_module(model).to(device)
    start_seconds = get_cpu_seconds()
    try:
        errors = compare_compiled_step(module)
    except Exception as error:  # the other models still run
        traceback.print_exc()
        print_row(model, paths, "", "", "", "", "", type(error).__name__)
        return False
    seconds = [end - start for start, end in zip(start_seconds, get_cpu_seconds(), strict=True)]
    has_passed = all(error < TOLERANCE for error in errors)
    print_row(
        model,
        paths,
        *(f"{value:.0f}" for value in seconds),
        *(f"{error:.0e}" for error in errors),
        "passed" if has_passed else "differs",
    )
    return has_passed


def main() -> int:
    """Check the models that the command line names, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=TRAINABLE_MODELS)
    parser.add_argument("--paths", nargs="+", choices=["accelerator", "cpu"])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--quick", action="store_true", help="on a CPU, build unoptimized C++")
    arguments = parser.parse_args()
    options = QUICK_BUILD_OPTIONS if arguments.quick and arguments.device == "cpu" else {}
    default_paths = ["accelerator", "cpu"] if arguments.device == "cpu" else ["accelerator"]
    print(describe_machine())
    time_columns = ("Python, CPU s", "Compilers, CPU s")
    print_header("Model", "Paths", *time_columns, "Loss terms", "Gradients", "Buffers", "Result")
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache_directory
        # The CPU time of a worker pool would be unknown until it exits.
        with torch._inductor.config.patch({"compile_threads": 1, **options}):
            results = [
                check_model(model, paths, arguments.device)
                for paths in arguments.paths or default_paths
                for model in arguments.models
            ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
