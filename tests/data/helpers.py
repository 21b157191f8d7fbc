"""Helpers that the tests of datasets share."""

import errno
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import distributed

from pointmend.cli.main import main
from pointmend.data import CompletionDataModule, GeneratedDataModule, Shape, Source

QUIET_CPU_RUN = ("hardware=cpu", "trainer.enable_progress_bar=false")
SMALL_DATASET_OPTIONS = ("--points", "1000", "--views", "2")


class IndexSource(Source):
    """Shapes of the given sizes. Each target's coordinates are its index, and scans are random."""

    def __init__(self, target_sizes):
        self.target_sizes = target_sizes
        self.shapes = [Shape("chair", str(index)) for index in range(len(target_sizes))]

    def fingerprint(self):
        return self.target_sizes

    def scan(self, number, view, rng):
        return rng.random((3 + number, 3), np.float32)

    def complete(self, number):
        return np.full((self.target_sizes[number], 3), number, np.float32)


@dataclass(eq=False, repr=False)
class IndexDataModule(CompletionDataModule):
    """An ``IndexSource`` for every split."""

    target_sizes: tuple[int, ...]

    def source(self, split):
        return IndexSource(self.target_sizes)


def build_small_data(**options):
    """Return generated data with 16 training, 8 validation and 8 test shapes."""
    return GeneratedDataModule(16, 8, 8, **{"input_points": 128, "complete_points": 512} | options)


def run_job(command, run_directory, *overrides):
    """Run ``train`` or ``evaluate``, and return the contents of its ``metrics.json``."""
    assert main([command, *QUIET_CPU_RUN, f"run_dir={run_directory}", *map(str, overrides)]) == 0
    return json.loads((run_directory / "metrics.json").read_text())


def read_tree(directory):
    """Return the bytes of each file, and False for each directory, except ``skipped.txt``."""
    paths = (path for path in directory.rglob("*") if path.name != "skipped.txt")
    return {path.relative_to(directory): path.is_file() and path.read_bytes() for path in paths}


def run_prepare(source, output_directory, *options):
    """Run ``pointmend prepare``, and return ``read_tree`` of its output."""
    arguments = ["prepare", str(source), str(output_directory), *SMALL_DATASET_OPTIONS, *options]
    assert main(arguments) == 0
    return read_tree(output_directory)


def simulate_process_group(monkeypatch, world_size, rank):
    """Make loaders behave as on one rank of a DDP job."""
    monkeypatch.setattr(distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(distributed, "get_world_size", lambda: world_size)
    monkeypatch.setattr(distributed, "get_rank", lambda: rank)


def simulate_full_disk(monkeypatch, path_fragment):
    """Make atomic writes fail for the files whose path contains ``path_fragment``."""
    original_replace = Path.replace

    def replace_or_fail(temporary_path, path):
        if path_fragment in path.as_posix():
            raise OSError(errno.ENOSPC, "No space left on device")
        return original_replace(temporary_path, path)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
