"""Time training and inference steps against reference implementations that follow the papers.

Both implementations get the same weights, batch, threads and precision. On a CPU, the references
search with pykdtree and fpsample; on a GPU, with this library's kernels. Each runs in its own
process, so that its memory can be measured. In both, the allocator keeps freed memory, as it does
in the commands. With one thread on a CPU, times are process CPU time, so that other work on the
machine matters less.
"""

import argparse
import ctypes
import re
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.reference_networks import (
    MODELS_WITH_PEER_SEARCHES,
    prepare_reference,
    use_peer_searches,
)
from benchmarks.timing import describe_machine, measure_seconds, print_header, print_row
from pointmend import build_module, ops
from pointmend.data import GeneratedDataModule, as_batch
from pointmend.ops import dense
from pointmend.training.memory import keep_freed_memory

# The model name and the config overrides of each row.
MODELS = {
    "SFA-RFA": ("sfa_rfa",),
    "SFA-GLFA": ("sfa_glfa",),
    "VE-PCN to 2,048": ("vepcn",),
    "VE-PCN to 16,384": ("vepcn", "model.output_points=16384"),
    "PCN": ("pcn",),
    "FoldingNet": ("folding",),
    "PoinTr": ("pointr",),
    "AdaPoinTr": ("adapointr",),
    "SnowflakeNet": ("snowflakenet",),
    "SeedFormer": ("seedformer",),
    "SymmCompletion": ("symmcompletion",),
}
DEFAULT_TARGET_POINTS = 16384
WINOGRAD_MACS_PER_CELL = 6**3 / 4**3  # for each pair of channels


class Measurement(NamedTuple):
    """The cost of one step. ``macs`` is only counted for this library's implementation."""

    seconds: float
    peak_bytes: int
    macs: float | None = None


def make_steps(label, is_reference, batch_size, device, use_bfloat16=False, overrides=()):
    """Build a model and a batch.

    Args:
        label: A key of ``MODELS``.
        is_reference: Whether the reference implementation runs the model's weights.
        batch_size: Clouds in the batch.
        device: ``"cpu"`` or ``"cuda"``.
        use_bfloat16: Whether the forward pass and the loss run under autocast.
        overrides: Further config overrides.

    Returns:
        Functions without arguments, under the keys ``"inference"`` and ``"training"``.
    """
    torch.manual_seed(0)
    model_name = MODELS[label][0]
    module = build_module(*MODELS[label], *overrides).to(device)
    network = module.network
    target_points = getattr(network, "output_points", DEFAULT_TARGET_POINTS)
    data = GeneratedDataModule(
        val_shapes=batch_size, batch_size=batch_size, complete_points=target_points
    )
    data.adapt_to(network)
    batch = next(iter(data.val_dataloader()))
    partial_cloud = batch.partial.to(device)
    target = batch.complete.to(device)
    labels = {"edges": data.edges.targets(target)} if model_name == "vepcn" else {}

    if is_reference:
        dense.USE_ONEDNN = False  # the reference calls this library's layers
        if device == "cpu" and model_name in MODELS_WITH_PEER_SEARCHES:
            use_peer_searches()
        predict, compute_reference_loss, optimizer = prepare_reference(model_name, module)
    else:
        predict = network.predict
        optimizer = module.make_optimizer(network.parameters())

    def compute_loss():
        if is_reference:
            return compute_reference_loss(predict(partial_cloud), target, **labels)
        completion = network.training_forward(as_batch((partial_cloud, target)))
        return module.loss(completion, target, labels=labels).total

    def run_training_step():
        network.train()
        with torch.autocast(device, torch.bfloat16, use_bfloat16):
            loss = compute_loss()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    def run_inference_step():
        network.eval()
        with torch.no_grad(), torch.autocast(device, torch.bfloat16, use_bfloat16):
            predict(partial_cloud)

    return {"inference": run_inference_step, "training": run_training_step}


def time_step(run_step):
    """Measure the median seconds of a step."""
    uses_one_core = torch.get_num_threads() == 1 and not torch.cuda.is_available()
    run_step()  # the heap grows during the first steps
    clock = time.process_time if uses_one_core else time.perf_counter
    return measure_seconds(run_step, clock=clock)


def read_peak_bytes(device):
    """Read the peak memory of the GPU, or the peak resident memory of this process."""
    if device == "cuda":
        return torch.cuda.max_memory_allocated()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def reset_peak_memory(device):
    """Reset the value that ``read_peak_bytes`` returns to the current usage."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    else:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")


def count_executed_macs(run_step):
    """Count the multiplications that a step's matrix multiplications and convolutions execute.

    By default, ``FlopCounterMode`` counts the dense definitions of this library's operators.
    """

    def count_winograd_flops(volume_shape, other_shape, *_, **__):
        return round(2 * WINOGRAD_MACS_PER_CELL * volume_shape.numel() * other_shape[4])

    formulas = {
        torch.ops.pointmend.winograd_convolution: count_winograd_flops,
        torch.ops.pointmend.winograd_weight_gradient: count_winograd_flops,
        torch.ops.pointmend.max_pooled_linear_backward: lambda *_, **__: 0,
    }
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        run_step()
    return counter.get_total_flops() / 2


def measure_model(label, is_reference, device, options):
    """Measure both steps of one implementation, in a fresh process."""
    dense.USE_ONEDNN &= not options.no_onednn
    # A small step first, so that imports and kernels do not count as the step's memory.
    make_steps("PCN", False, 1, device, overrides=["size=small"])["training"]()
    use_bfloat16 = options.bfloat16 and not is_reference
    steps = make_steps(label, is_reference, options.batch_size, device, use_bfloat16)
    reset_peak_memory(device)
    baseline_bytes = read_peak_bytes(device)
    keep_freed_memory()
    measurements = {}
    for name, run_step in steps.items():
        seconds = time_step(run_step)
        measurements[name] = Measurement(seconds, read_peak_bytes(device) - baseline_bytes)
    if not is_reference:
        for name, run_step in steps.items():
            measurements[name] = measurements[name]._replace(macs=count_executed_macs(run_step))
    return measurements


def measure_peak_mac_rate(device, dtype):
    """Measure the highest MACs per second among a few sizes of square matrix."""
    rates = []
    for size in (4096, 8192) if device == "cuda" else (512, 1024, 2048):
        matrix = torch.randn(size, size, device=device, dtype=dtype)
        rates.append(size**3 / time_step(partial(ops.linear, matrix, matrix)))
    return max(rates)


def print_comparison(label, step_name, measurement, reference, peak_mac_rate):
    """Print the table row of one step."""
    print_row(
        label,
        step_name,
        f"{measurement.seconds * 1e3:,.0f} ms",
        f"{reference.seconds * 1e3:,.0f} ms",
        f"{reference.seconds / measurement.seconds:.1f}x",
        f"{measurement.peak_bytes / 1e6:,.0f} MB",
        f"{reference.peak_bytes / 1e6:,.0f} MB",
        f"{measurement.macs / measurement.seconds / peak_mac_rate:.0%}",
    )


def main() -> None:
    """Print a table with both steps of each selected model."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=16 if device == "cuda" else 4)
    parser.add_argument("--only", nargs="+", default=[""], help="prefixes of the models to run")
    parser.add_argument("--bfloat16", action="store_true", help="autocast, except the reference")
    parser.add_argument("--no-onednn", action="store_true", help="use F.linear on AMD CPUs too")
    options = parser.parse_args()

    peak_rate = measure_peak_mac_rate(device, torch.bfloat16 if options.bfloat16 else torch.float32)
    print(f"{describe_machine()}, batch {options.batch_size}, peak {peak_rate / 1e9:.0f} GMAC/s")
    columns = ("Ours", "Reference", "Ratio", "Our memory", "Reference memory", "Fraction of peak")
    print_header("Network", "Step", *columns)
    for label in MODELS:
        if not label.startswith(tuple(options.only)):
            continue
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            measurements = pool.submit(measure_model, label, False, device, options).result()
            references = pool.submit(measure_model, label, True, device, options).result()
        for name in ("training", "inference"):
            print_comparison(label, name, measurements[name], references[name], peak_rate)


if __name__ == "__main__":
    main()
