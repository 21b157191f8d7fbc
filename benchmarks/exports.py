"""Export each model at its published size, time that, and compare the files with the network.

Usage: python -m benchmarks.exports [MODEL ...] [--formats onnx pt2] [--keep DIRECTORY]

A MODEL is a name, which gets perturbed random weights, or a model file. Each file runs a batch of
three generated scans: a full one, one with zero padding, and one with repeated points on a grid,
which has tied distances. Times are CPU seconds. The exit status is 1 if an export fails, fixes the
batch size or exceeds the tolerance.
"""

import argparse
import sys
import tempfile
import time
import traceback
from pathlib import Path

import torch

from benchmarks.timing import describe_machine, print_header, print_row
from pointmend.deployment import export_graph
from pointmend.deployment.comparison import TOLERANCE, compute_relative_distance
from pointmend.deployment.formats import GRAPH_FORMATS
from pointmend.networks import create_network, list_models
from pointmend.networks.checkpoint import load_network
from tests.helpers import TRAINABLE_MODELS, perturb_parameters, sample_chair_clouds

# The shipped weights stand for the two MendNet classes.
DEFAULT_MODELS = [*(name for name in TRAINABLE_MODELS if "mend" not in name), "default"]
GRID_SPACING = 2**-7


def sample_scans(point_count):
    """Return the three scans, ``(3, point_count, 3)``."""
    scans = sample_chair_clouds(3, point_count)
    half = point_count // 2
    scans[1, half:] = 0
    scans[2] = (scans[2] / GRID_SPACING).round() * GRID_SPACING
    scans[2, -half:] = scans[2, :half]
    return scans


def time_call(function, *arguments):
    """Return the result of one call, and its CPU seconds."""
    start = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - start


def check_model(model, suffixes, directory):
    """Print a row for each format, and return whether all passed."""
    torch.manual_seed(0)
    if model in list_models():
        network = perturb_parameters(create_network(model)).eval()
    else:
        network = load_network(model)
    network.requires_grad_(False)
    scans = sample_scans(network.input_points)
    network.predict(scans[:1])  # loads the kernels
    expected, network_seconds = time_call(network.predict, scans)
    results = []
    for suffix in suffixes:
        path = directory / f"{Path(model).stem}{suffix}"
        try:
            summary, export_seconds = time_call(export_graph, network, path)
            run_graph = GRAPH_FORMATS[suffix]().load_function(path.read_bytes())
            actual, graph_seconds = time_call(run_graph, scans)
        except Exception as error:  # the other models still run
            traceback.print_exc()
            print_row(Path(model).stem, suffix, "", "", "", "", "", type(error).__name__)
            results.append(False)
            continue
        distance = max(summary.distance, compute_relative_distance(actual, expected))
        results.append(distance <= TOLERANCE)
        print_row(
            Path(model).stem,
            suffix,
            f"{export_seconds:.0f}",
            f"{path.stat().st_size / 1e6:.1f}",
            f"{graph_seconds / network_seconds:.1f}",
            f"{distance:.0e}",
            f"{(actual - expected).abs().max():.0e}",
            "passed" if results[-1] else "differs",
        )
    return all(results)


def main() -> int:
    """Check the models that the command line names, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=DEFAULT_MODELS)
    parser.add_argument("--formats", nargs="+", choices=["onnx", "pt2"], default=["onnx", "pt2"])
    parser.add_argument("--keep", type=Path, help="write the files to this directory")
    arguments = parser.parse_args()
    suffixes = [f".{name}" for name in arguments.formats]
    print(describe_machine())
    error_columns = ("Relative CD-L1", "Largest difference")
    print_header("Model", "Format", "Export, s", "MB", "Run time ratio", *error_columns, "Result")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = arguments.keep or Path(temporary_directory)
        results = [check_model(model, suffixes, directory) for model in arguments.models]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
