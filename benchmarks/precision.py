"""Time each model's training step on the CPU in float32 and in bfloat16.

``hardware=auto`` chooses between the two.
"""

import time
from functools import partial

import numpy as np
import torch

import pointmend
from benchmarks.timing import describe_machine, measure_seconds, print_header, print_row
from pointmend.data import as_batch
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.synthetic import generate_shape
from pointmend.training.memory import keep_freed_memory
from pointmend.training.step import compute_loss_terms

MODELS = (
    "sfa_rfa",
    "vepcn",
    "pcn",
    "folding",
    "mend_solid",
    "pointr",
    "adapointr",
    "snowflakenet",
    "seedformer",
    "symmcompletion",
)
BATCH_SIZES = {"small": 8, "full": 2}
TARGET_POINTS = 4096
EDGE_POINTS = 512


def measure_bfloat16_speedup(model_name, size):
    """Measure how many times faster the forward and backward passes are under autocast."""
    module = pointmend.build_module(model_name, f"size={size}")
    rng = np.random.default_rng(0)
    meshes = [generate_shape("chair", index) for index in range(BATCH_SIZES[size])]
    clouds = [sample_surface(mesh, TARGET_POINTS, rng) for mesh in meshes]
    target = torch.from_numpy(np.stack(clouds))
    batch = as_batch(
        {
            "partial": target[:, : module.network.input_points],
            "complete": target,
            "edges": target[:, :EDGE_POINTS],
        }
    )

    def run_step(use_bfloat16):
        with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
            loss = module.loss.weigh(*compute_loss_terms(module.network, module.loss, batch), 0)[0]
        loss.backward()

    float32_seconds = measure_seconds(partial(run_step, False), clock=time.process_time)
    bfloat16_seconds = measure_seconds(partial(run_step, True), clock=time.process_time)
    return float32_seconds / bfloat16_seconds


def main() -> None:
    """Print a table of speedups."""
    keep_freed_memory()
    print(describe_machine())
    columns = [f"`size={size}`, batch {batch_size}" for size, batch_size in BATCH_SIZES.items()]
    print_header("`model=`", *columns)
    for model_name in MODELS:
        speedups = [measure_bfloat16_speedup(model_name, size) for size in BATCH_SIZES]
        print_row(f"`{model_name}`", *(f"{speedup:.2f}x" for speedup in speedups))


if __name__ == "__main__":
    main()
