"""Time ``evaluate`` with conditions and with several completions, in CPU time.

The network does almost no work, so the ratios are upper bounds on the overhead of the inputs.
"""

import time
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.loading import PCN_SCAN_POINTS, sample_chairs
from benchmarks.timing import describe_machine, measure_seconds, print_header, print_row
from pointmend import data, training
from pointmend.data.source import Drawn

SHAPE_COUNT = 32
TARGET_POINTS = 16384
OUTPUT_POINTS = 2048
COMPLETION_COUNT = 10
INPUTS = {
    "xyz": (),
    "category": ("category",),
    "normal and color": ("normal", "color"),
    "text embedding, 512": ("text",),
    "image, 3 x 224 x 224": ("image",),
}


class ChairSource(data.Source):
    """Chairs in memory, with arbitrary values for every condition."""

    def __init__(self) -> None:
        self.clouds = sample_chairs(SHAPE_COUNT, TARGET_POINTS).astype(np.float32)
        self.shapes = [data.Shape("chair", str(index)) for index in range(SHAPE_COUNT)]
        shapes = {"text": (512,), "image": (3, 224, 224)}
        shapes |= dict.fromkeys(("normal", "color"), (PCN_SCAN_POINTS, 3))
        self.values = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}

    def fingerprint(self) -> object:
        return self.shapes

    def complete(self, number: int) -> np.ndarray:
        return self.clouds[number]

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        return self.clouds[number, :PCN_SCAN_POINTS]

    def draw_for_evaluation(
        self, index: int, view: int, rng: np.random.Generator, names: Collection[str]
    ) -> Drawn:
        drawn = super().draw_for_evaluation(index, view, rng, ())
        return drawn._replace(extras={name: self.values[name] for name in names})


class ChairData(data.CompletionDataModule):
    """The same chairs in every split."""

    def source(self, split: str) -> data.Source:
        return ChairSource()


class IdentityNetwork(nn.Module):
    """Returns its input, with noise if it is stochastic, and ignores its conditions."""

    input_points = OUTPUT_POINTS

    def __init__(self, conditions: Sequence[str] = (), is_stochastic: bool = False) -> None:
        super().__init__()
        self.conditions = conditions
        self.is_stochastic = is_stochastic

    def forward(self, scans: Tensor, **_: Any) -> Tensor:
        return scans + 0.01 * torch.randn_like(scans) if self.is_stochastic else scans


def main() -> None:
    """Print the time of each case, and its ratio to that of xyz alone."""
    evaluate = partial(training.evaluate, datamodule=ChairData())
    cases = {name: partial(evaluate, IdentityNetwork(names)) for name, names in INPUTS.items()}
    cases["stochastic"] = partial(evaluate, IdentityNetwork(is_stochastic=True))
    cases[f"completions={COMPLETION_COUNT}"] = partial(
        cases["stochastic"], completions=COMPLETION_COUNT
    )
    seconds = {name: measure_seconds(case, 2, time.process_time) for name, case in cases.items()}
    print(describe_machine())
    print_header("Evaluation", "ms per sample", "Ratio to xyz")
    for name, duration in seconds.items():
        print_row(name, f"{1000 * duration / SHAPE_COUNT:.1f}", f"{duration / seconds['xyz']:.2f}")


if __name__ == "__main__":
    main()
