"""The loss terms of SnowflakeNet and SeedFormer, which suit any network with sparse stages."""

from torch import Tensor

from pointmend import ops
from pointmend.errors import check_number
from pointmend.losses.comparison import Comparison
from pointmend.losses.terms import Chamfer, Term
from pointmend.ops.chamfer_distance import NeighborMatches, match_nearest_neighbors


class ThinnedChamfer(Chamfer):
    """``Chamfer`` against a farthest point sample of the target that has the stage's size.

    It takes the arguments of ``Chamfer``.
    """

    def matches(
        self, comparison: Comparison
    ) -> tuple[NeighborMatches, NeighborMatches, Tensor | None]:
        target, lengths = comparison.thinned_target(self.stage)
        points = comparison.points(self.stage)
        to_target, to_points = match_nearest_neighbors(points, target, None, lengths)
        return to_target, to_points, lengths


class PartialMatching(Term):
    """The mean distance from each point of the scan to a stage, which keeps the scan in the result.

    Args:
        stage: Name of the stage to score.
        source: The name under which the network lists its input among its stages.
        floor: Lower bound on each distance.
    """

    def __init__(self, stage: str = "final", source: str = "input", floor: float = 0.0) -> None:
        super().__init__(stage)
        check_number("floor", floor, 0)
        self.source = source
        self.floor = floor

    def forward(self, comparison: Comparison) -> Tensor:
        distances, _ = ops.nearest(comparison.points(self.source), comparison.points(self.stage))
        return distances.clamp_min(self.floor).mean(1)
