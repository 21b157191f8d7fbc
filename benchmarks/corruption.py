"""Time each corruption of a test scan against its own arithmetic and against scoring."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from timeit import timeit

import numpy as np
import torch

from benchmarks.timing import describe_machine, print_header, print_row
from pointmend.data import Corruption, GeneratedDataModule
from pointmend.data.batch import Sample
from pointmend.data.source import Source
from pointmend.metrics import score_clouds

SAMPLE_COUNT = 16
ROUND_COUNT = 30
CORRUPTIONS = {
    "noise=0.01": Corruption(noise=0.01),
    "keep_fraction=0.5": Corruption(keep_fraction=0.5),
    "rotation=180": Corruption(rotation=180),
    "outlier_fraction=0.1": Corruption(outlier_fraction=0.1),
    "All four": Corruption(0.01, 0.5, 180, 0.1),
}


class PreloadedSource(Source):
    """Holds the samples of a split in memory, so that reading them adds no variance."""

    def __init__(self, parent: Source, samples: list[Sample]) -> None:
        self.shapes = parent.shapes
        self.samples = samples

    def fingerprint(self) -> object:
        return None

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        return self.samples[number].scan

    def complete(self, number: int) -> np.ndarray:
        return self.samples[number].complete


def corrupt_samples(corruption: Corruption, samples: list[Sample]) -> None:
    """Apply a corruption without seeding it for each sample."""
    rng = np.random.default_rng(0)
    for sample in samples:
        corruption.apply(sample.scan, sample.complete, rng=rng)


def main() -> None:
    dataset = GeneratedDataModule(test_shapes=SAMPLE_COUNT).dataset("test")
    samples = [dataset[index] for index in range(SAMPLE_COUNT)]
    dataset = replace(dataset, source=PreloadedSource(dataset.source, samples))
    targets = torch.from_numpy(np.stack([sample.complete for sample in samples]))
    functions: dict[str, Callable[[], object]] = {
        "scoring": partial(score_clouds, targets + 0.005 * torch.randn_like(targets), targets),
        "clean": partial(deque, dataset, 0),
    }
    for name, corruption in CORRUPTIONS.items():
        functions[name] = partial(deque, replace(dataset, corruption=corruption), 0)
        functions[f"{name} alone"] = partial(corrupt_samples, corruption, samples)

    # The differences are small, so the functions alternate and each keeps its fastest round.
    rounds = [
        [timeit(function, timer=time.process_time, number=1) for function in functions.values()]
        for _ in range(ROUND_COUNT)
    ]
    microseconds = dict(zip(functions, np.min(rounds, 0) * 1e6 / SAMPLE_COUNT, strict=True))
    print(describe_machine())
    print(f"A scan has {np.mean([len(sample.scan) for sample in samples]):,.0f} points on average")
    print_header("`data.corruption.`", "Added µs a sample", "Its arithmetic, µs", "Of scoring")
    for name in CORRUPTIONS:
        added = microseconds[name] - microseconds["clean"]
        alone = microseconds[f"{name} alone"]
        print_row(name, f"{added:.0f}", f"{alone:.0f}", f"{added / microseconds['scoring']:.1%}")


if __name__ == "__main__":
    main()
