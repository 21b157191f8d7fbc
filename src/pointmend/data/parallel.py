"""Worker processes: their number, their start method, and a parallel ``map``."""

import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

# Python 3.14 defaults to forkserver, whose workers run the user's script again and cannot use
# classes from a notebook. Forked workers also inherit the imports and the compiled kernels.
# Forking is unsafe on macOS and unavailable on Windows.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_MAX_DEFAULT_WORKERS = 16
_MIN_ITEMS_PER_WORKER = 16
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def _read_cpu_quotas() -> Iterator[float]:
    """Yield the CPU quota, in cores, of each cgroup that limits this process."""
    if not _CGROUP_MEMBERSHIP.exists():
        return
    for line in _CGROUP_MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        # Version 2 has one hierarchy, without controller names.
        file_names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = PurePosixPath(path.lstrip("/"))
        for ancestor in (group, *group.parents):
            directory = _CGROUP_ROOT / controllers / ancestor
            # No limit is a missing file, a quota of "max", or a quota of -1.
            with suppress(OSError, ValueError):
                text = " ".join((directory / name).read_text() for name in file_names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period


def count_usable_cores() -> int:
    """Return the number of CPU cores that this process's affinity and cgroup quotas allow."""
    core_count = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        core_count = len(os.sched_getaffinity(0))
    return math.ceil(min([core_count, *_read_cpu_quotas()]))


def get_worker_options(worker_count: int) -> dict[str, Any]:
    """Return the ``DataLoader`` arguments that start worker processes.

    Args:
        worker_count: Number of workers. 0 loads in the calling process.

    Returns:
        ``num_workers`` and ``multiprocessing_context``.
    """
    return {
        "num_workers": worker_count,
        "multiprocessing_context": START_METHOD if worker_count else None,
    }


class _MappedDataset[Item, Result](Dataset[Result]):
    """A dataset whose element ``i`` is ``function(items[i])``."""

    def __init__(self, function: Callable[[Item], Result], items: Sequence[Item]) -> None:
        self.function = function
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Result:
        return self.function(self.items[index])


def _skip_collation(result: Any) -> Any:
    """Return ``result`` unchanged. The default ``collate_fn`` would convert arrays to tensors."""
    return result


def map_in_processes[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    worker_count: int | None = None,
) -> Iterator[Result]:
    """Apply a function to each item in worker processes, with a progress bar.

    The first item runs in this process, so that forked workers inherit compiled kernels. A
    ``DataLoader`` runs the rest: it limits each worker to one thread, detects a worker that dies,
    and holds only a few results in memory.

    Args:
        function: The function to apply. It must be picklable where workers are spawned.
        items: Its arguments.
        description: Label of the progress bar.
        worker_count: Number of workers; 0 and 1 start none. None depends on the number of cores
            and items.

    Yields:
        The results, in the order of ``items``.
    """
    if worker_count is None:
        worker_count = min(
            count_usable_cores(), _MAX_DEFAULT_WORKERS, len(items) // _MIN_ITEMS_PER_WORKER
        )
    with tqdm(desc=description, total=len(items), leave=False, disable=None) as progress:
        loader = DataLoader(
            _MappedDataset(function, items[1:]),
            batch_size=None,
            collate_fn=_skip_collation,
            **get_worker_options(worker_count if worker_count > 1 else 0),
        )
        for result in chain(map(function, items[:1]), loader):
            yield result
            progress.update()
