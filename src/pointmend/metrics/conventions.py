"""How a benchmark defines, averages and scales its scores."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor


@dataclass(frozen=True)
class Convention:
    """The reporting rules of a benchmark.

    Attributes:
        name: Name of the benchmark.
        average: ``"categories"`` averages the category means. ``"samples"`` averages all samples.
        headline: The primary score in the benchmark's papers.
        threshold: The F-score counts Euclidean distances below this, in the benchmark's units.
        l1_scale: Factor on CD-L1 in printed tables. Stored values are never scaled.
        l2_scale: Factor on CD-L2 in printed tables.
        unit: One unit of a batch's coordinates in the benchmark's units, which scores use.
        novel_groups: Named groups of the novel split's categories, which get separate means.
    """

    name: str
    average: Literal["categories", "samples"] = "categories"
    headline: Literal["cd_l1", "cd_l2"] = "cd_l1"
    threshold: float = 0.01
    l1_scale: int = 1000
    l2_scale: int = 10000
    unit: float = 1.0
    novel_groups: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def mean(self, values: Tensor, categories: Tensor) -> float:
        """Average per-sample values as the benchmark does.

        Args:
            values: One score for each sample, ``(S,)``.
            categories: Integer category of each sample, ``(S,)``.

        Returns:
            The mean, computed in float64.
        """
        if self.average == "samples":
            return values.double().mean().item()
        category_means = [
            values[categories == category].double().mean().item()
            for category in categories.unique()
        ]
        return sum(category_means) / len(category_means)

    def describe(self) -> str:
        """Describe the convention for the caption of a table.

        Returns:
            Two sentences that name the mean and define the scores.
        """
        return (
            f"{self.name} convention: CD-{self.headline[-2:].upper()}, mean over {self.average}. "
            "With d the Euclidean distance to the other cloud's nearest point, CD-L1 averages the "
            "two directions' means of d, CD-L2 sums their means of d^2, and the F-score counts "
            f"d < {self.threshold}."
        )


PCN_CONVENTION = Convention(
    "PCN",
    novel_groups=(
        ("similar", ("bed", "bench", "bookshelf", "bus")),
        ("dissimilar", ("guitar", "motorbike", "pistol", "skateboard")),
    ),
)
