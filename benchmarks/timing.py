"""Timing and table output, shared by the benchmarks."""

import platform
import time
from collections.abc import Callable
from statistics import median

import torch

_MIN_REPEATS = 3
_IDLE_SECONDS = 0.03  # until the busy-waiting threads of the previous library have gone to sleep


def measure_seconds(
    function: Callable[[], object],
    min_total_seconds: float = 0.25,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Time a function after one warm-up call, including the CUDA work that it queues.

    Args:
        function: The function to call, at least three times.
        min_total_seconds: The calls are repeated until they have taken this long in total.
        clock: The time source.

    Returns:
        The median duration of a call, in seconds.
    """
    time.sleep(_IDLE_SECONDS)
    synchronize = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    function()
    synchronize()
    durations: list[float] = []
    while len(durations) < _MIN_REPEATS or sum(durations) < min_total_seconds:
        start = clock()
        function()
        synchronize()
        durations.append(clock() - start)
    return median(durations)


def describe_machine() -> str:
    """Return one line with the GPU, the CPU's instruction set, the threads and torch's version."""
    gpu = f"{torch.cuda.get_device_name()}, " if torch.cuda.is_available() else ""
    cpu = f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"
    return f"{gpu}{cpu}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*column_names: str) -> None:
    """Print the header of a Markdown table."""
    print()
    print_row(*column_names)
    print("|" + "---|" * len(column_names))
