"""Measuring the parameters, MACs, latency and peak memory of a network."""

import copy
import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import signature
from statistics import median
from time import perf_counter

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from pointmend.deployment.comparison import sample_test_scans
from pointmend.errors import check_integer
from pointmend.networks import set_fused
from pointmend.networks.base import as_network, check_takes_only_points
from pointmend.ops.device_paths import disable_cpu_paths
from pointmend.profiling.memory import measure_peak_memory

_MIN_TIMED_CALLS = 5
_MIN_TIMED_SECONDS = 1.0


@dataclass(frozen=True)
class Profile:
    """The cost of a network's inference in float32.

    Attributes:
        parameters: The number of scalar parameters, including frozen ones.
        macs: The multiply-accumulates for one cloud in the published graph: ``forward``, with
            every layer applied to its full input.
        fused_macs: Those of the graph that pointmend runs: ``predict``, with fused layers.
        latency_ms: The median time of ``predict`` for one batch.
        peak_memory_bytes: The weights, the input, and the peak of that call's other tensors.
        device: The hardware that the latency and the memory were measured on.
        batch_size: The number of clouds in that batch.
        input_points: The size of an input cloud.
        output_points: The size of an output cloud.
    """

    parameters: int
    macs: int
    fused_macs: int
    latency_ms: float
    peak_memory_bytes: int
    device: str
    batch_size: int
    input_points: int
    output_points: int


def count_macs(function: Callable[[], object]) -> int:
    """Count the multiply-accumulates of matrix multiplications, convolutions and attention.

    Args:
        function: It is called once, on the accelerator paths, so every device gives one count.

    Returns:
        The count. Searches, normalization and elementwise operations count as zero.
    """
    was_fastpath_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # torch has no formula for its fused layers
    try:
        with disable_cpu_paths(), FlopCounterMode(display=False) as counter:
            function()
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fastpath_enabled)
    return counter.get_total_flops() // 2


def _measure_latency(function: Callable[[], object], device: torch.device) -> float:
    """Return the median seconds of a call, including the work that it queues on ``device``."""
    synchronize = partial(torch.accelerator.synchronize, device)
    if device.type == "cpu":
        synchronize = partial(torch.cpu.synchronize)
    durations: list[float] = []
    while len(durations) < _MIN_TIMED_CALLS or sum(durations) < _MIN_TIMED_SECONDS:
        synchronize()
        start = perf_counter()
        function()
        synchronize()
        durations.append(perf_counter() - start)
    return median(durations)


def _describe_device(device: torch.device) -> str:
    """Return the name of a GPU, or that of the CPU with the number of threads."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type != "cpu":
        return str(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    thread_count = torch.get_num_threads()
    return f"{name}, {thread_count} thread{'s' * (thread_count > 1)}"


def _bind_forward(network: nn.Module, scans: Tensor, n_points: int | None) -> Callable[[], object]:
    """Return the call of ``forward``, which unlike ``predict`` computes every stage."""
    if n_points and "n_points" in signature(network.forward).parameters:
        return partial(network, scans, n_points=n_points)
    return partial(network, scans)


@torch.no_grad()
def profile_network(
    network: nn.Module,
    device: str | torch.device = "cpu",
    batch_size: int = 1,
    n_points: int | None = None,
) -> Profile:
    """Measure a copy of a network in evaluation mode and float32, on generated scans.

    Args:
        network: A ``CompletionNetwork``, or any module from ``(B, N, 3)`` to ``(B, M, 3)``.
        device: Where to measure the latency and the memory.
        batch_size: The B of those two measurements. MACs are always for one cloud.
        n_points: The output size, for a network that can produce any.

    Returns:
        The measurements.
    """
    check_integer("batch_size", batch_size)
    device = torch.device(device)
    network = as_network(copy.deepcopy(network)).to(device, torch.float32).eval()
    check_takes_only_points(network, "profile")
    scans = sample_test_scans(batch_size, network.input_points).to(device)
    predict_batch = partial(network.predict, scans, n_points)
    output_points = predict_batch().shape[1]  # also the warm-up, which loads the kernels

    with set_fused(False):
        macs = count_macs(_bind_forward(network, scans[:1], n_points))
    resident_bytes = sum(
        tensor.nbytes for tensor in (*network.parameters(), *network.buffers(), scans)
    )
    return Profile(
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        macs=macs,
        fused_macs=count_macs(partial(network.predict, scans[:1], n_points)),
        latency_ms=1000 * _measure_latency(predict_batch, device),
        peak_memory_bytes=resident_bytes + measure_peak_memory(predict_batch, device),
        device=_describe_device(device),
        batch_size=batch_size,
        input_points=network.input_points,
        output_points=output_points,
    )
