"""Loss terms that spread the points of a stage evenly. They do not use the target."""

import torch
from torch import Tensor

from pointmend import ops
from pointmend.errors import check_integer, check_number
from pointmend.losses.comparison import Comparison
from pointmend.losses.terms import Term
from pointmend.ops.batches import compute_neighbor_offsets
from pointmend.utils.precision import promote_to_float32

_MIN_SQUARED_DISTANCE = 1e-12  # keeps the gradient finite for coincident points


class Crowding(Term):
    """The mean of ``max(spacing - d, 0)`` over the distances d to each point's nearest neighbors.

    With a small weight it cannot move points off the surface that CD-L1 holds them to, so it only
    spreads them along that surface.

    Args:
        stage: Name of the stage to score.
        spacing: Euclidean distance below which a neighbor is penalized.
        neighbours: Neighbors of each point, not counting itself.
    """

    def __init__(self, stage: str = "final", spacing: float = 0.03, neighbours: int = 3) -> None:
        super().__init__(stage)
        check_number("spacing", spacing, 0)
        check_integer("neighbours", neighbours)
        self.spacing = spacing
        self.neighbours = neighbours

    def forward(self, comparison: Comparison) -> Tensor:
        points = comparison.points(self.stage)
        distances, _ = ops.knn(points, points, self.neighbours + 1)
        neighbor_distances = distances[..., 1:]  # the nearest is the point itself
        return (self.spacing - neighbor_distances).relu().mean((1, 2))


class Repulsion(Term):
    """The mean of ``radius - d exp(-d² / bandwidth²)`` over the distances d to close points.

    The neighbors are selected as in SFA's released code: a ball query, whose padding is kept, then
    the nearest of its results, without the very nearest.

    Args:
        stage: Name of the stage to score.
        radius: Radius of the ball query.
        bandwidth: Width of the Gaussian weight, in the units of the points.
        candidates: Results of the ball query for each point.
        neighbours: Neighbors of each point among those candidates.
        summed: Use the paper's form, a sum over all pairs without the constant ``radius``.
    """

    def __init__(
        self,
        stage: str = "final",
        radius: float = 0.07,
        bandwidth: float = 0.03,
        candidates: int = 20,
        neighbours: int = 4,
        summed: bool = False,
    ) -> None:
        super().__init__(stage)
        self.radius = radius
        self.bandwidth = bandwidth
        self.candidates = candidates
        self.neighbours = neighbours
        self.summed = summed

    def forward(self, comparison: Comparison) -> Tensor:
        points = promote_to_float32(comparison.points(self.stage))
        offsets = compute_neighbor_offsets(points, points, self._find_neighbors(points), None)
        squared_distances = offsets.square().sum(-1).clamp_min(_MIN_SQUARED_DISTANCE)
        weighted = squared_distances.sqrt() * (-squared_distances / self.bandwidth**2).exp()
        return -weighted.sum((1, 2)) if self.summed else self.radius - weighted.mean((1, 2))

    def _find_neighbors(self, points: Tensor) -> Tensor:
        """Return the neighbor indices of ``points``, ``(B, N, 3)``, as ``(B, N, neighbours)``."""
        points = points.detach()
        candidate_indices = ops.ball_query(points, points, self.radius, self.candidates)
        offsets = compute_neighbor_offsets(points, points, candidate_indices, None)
        distances = torch.linalg.vector_norm(offsets, dim=-1)
        nearest_candidates = distances.topk(self.neighbours + 1, largest=False).indices
        return candidate_indices.gather(2, nearest_candidates)[..., 1:]
