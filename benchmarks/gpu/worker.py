"""One task of the verification: python -m benchmarks.gpu.worker TASK [MODEL]

It prints each record as a line of JSON as soon as it is measured.
"""

import json
import sys

import torch

from benchmarks.gpu.agreement import check_agreement
from benchmarks.gpu.operators import time_operators
from benchmarks.gpu.training import check_training, fit_model, time_steps
from benchmarks.reference_networks import REFERENCES
from pointmend.training.cuda_graph import STARTUP_STEP_COUNT

SMALL = ["size=small"]
TRAINING_STEP_COUNT = 60
TIMED_STEP_COUNT = 20
OPERATOR_SHAPES = [(32, 2048), (1, 16384), (8, 16384)]
FASTEST_MODE = "compiled and captured"


def generate_records(task, model=None):
    """Run ``task``, on a GPU if there is one, and yield its records."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if task == "check":
        yield from check_agreement(model, device, SMALL)
        modes = ["float32", "eager", "captured", "compiled"]
        yield from check_training(model, device, SMALL, modes, TRAINING_STEP_COUNT)
    elif task == "operators":
        yield from time_operators(device, OPERATOR_SHAPES)
    elif task == "steps":
        modes = ["reference"] * (model in REFERENCES) + ["float32", "eager", "captured"]
        yield from time_steps(model, device, [], modes, TIMED_STEP_COUNT)
    elif task == "precompile":  # fills Inductor's cache for compiled-steps
        fit_model(model, FASTEST_MODE, device, [], STARTUP_STEP_COUNT + 2)
    elif task == "compiled-steps":
        yield from time_steps(model, device, [], [FASTEST_MODE], TIMED_STEP_COUNT)
    else:
        raise ValueError(f"unknown task {task!r}")


if __name__ == "__main__":
    for record in generate_records(*sys.argv[1:]):
        print(json.dumps(record), flush=True)
