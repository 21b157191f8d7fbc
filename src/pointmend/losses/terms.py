"""The base class of loss terms, and the terms that compare a stage with its target."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pointmend import ops
from pointmend.errors import InputError, check_choice, check_integer, check_number
from pointmend.losses.comparison import Comparison
from pointmend.networks import Completion
from pointmend.ops.batches import compute_neighbor_offsets, make_valid_mask
from pointmend.ops.chamfer_distance import ChamferKind, NeighborMatches, chamfer_from_distances
from pointmend.ops.earth_movers_distance import EMDMethod
from pointmend.utils.precision import promote_to_float32
from pointmend.utils.serialization import register_serializable

_RANDOM_INTEGER_BOUND = 1 << 62  # so large that the remainder by any cloud size is uniform
_EPSILON = 1e-30


class Term(nn.Module):
    """Base class of loss terms. ``forward(comparison)`` returns one value per cloud, ``(B,)``.

    Checkpoints can store every subclass whose constructor arguments are plain values.

    Args:
        stage: Name of the stage to score. ``"final"`` is the network's output.
    """

    def __init__(self, stage: str = "final") -> None:
        super().__init__()
        self.stage = stage

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        register_serializable(cls)

    def applies(self, completion: Completion) -> bool:
        """Return whether the term is computed for this output.

        Args:
            completion: The network's output.

        Returns:
            False if the stage is empty, because the network's arguments disable it.
        """
        return completion.stage(self.stage).shape[1] > 0


class Function(Term):
    """A term that calls a plain function.

    Args:
        function: Maps points, ``(B, N, 3)``, and targets, ``(B, M, 3)``, to ``(B,)`` or to their
            mean. It never gets padding: targets of different sizes are passed one at a time.
        stage: Name of the stage to score.
    """

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor], stage: str = "final") -> None:
        super().__init__(stage)
        self.function = function

    def forward(self, comparison: Comparison) -> Tensor:
        points = comparison.points(self.stage)
        target = comparison.target(self.stage)
        lengths = comparison.lengths(self.stage)
        if lengths is None:
            return self.function(points, target)
        values = [
            self.function(points[None, index], target[None, index, :length]).mean()
            for index, length in enumerate(lengths.tolist())
        ]
        return torch.stack(values)


class Chamfer(Term):
    """``ops.chamfer`` between a stage and its target.

    Args:
        stage: Name of the stage to score.
        kind: ``"l1"`` for CD-L1 or ``"l2"`` for CD-L2.
        floor: Lower bound on each Euclidean distance.
    """

    def __init__(self, stage: str = "final", kind: ChamferKind = "l1", floor: float = 0.0) -> None:
        super().__init__(stage)
        check_choice("kind", kind, ("l1", "l2"))
        check_number("floor", floor, 0)
        self.kind = kind
        self.floor = floor

    def matches(
        self, comparison: Comparison
    ) -> tuple[NeighborMatches, NeighborMatches, Tensor | None]:
        """Find the nearest neighbors that the distance is computed from.

        Args:
            comparison: The completion and its targets.

        Returns:
            The matches from the stage to the target, ``(B, N)``, those from the target to the
            stage, ``(B, M)``, and the targets' lengths, ``(B,)`` or None.
        """
        to_target, to_points = comparison.matches(self.stage)
        return to_target, to_points, comparison.lengths(self.stage)

    def forward(self, comparison: Comparison) -> Tensor:
        (to_target, _), (to_points, _), lengths = self.matches(comparison)
        if self.floor:
            to_target = to_target.clamp_min(self.floor)
            to_points = to_points.clamp_min(self.floor)
        return chamfer_from_distances(to_target, to_points, self.kind, None, lengths)


class SampledChamfer(Term):
    """An estimate of CD-L1 from random query points in each direction.

    The queries are matched against the entire other cloud, so the estimate is unbiased, unlike
    that from subsampling both clouds.

    Args:
        stage: Name of the stage to score.
        samples: Query points in each direction, drawn with replacement.
        target_points: First reduce the target to a random subset of this size, which suits a
            sparse stage. None keeps all points.
        squares: Weight of the squared distances, which are added to the distances. CD-L1 alone
            tolerates holes, and rewards a few scattered points wherever the shape might be.
    """

    def __init__(
        self,
        stage: str = "final",
        samples: int = 2048,
        target_points: int | None = None,
        squares: float = 0.0,
    ) -> None:
        super().__init__(stage)
        check_number("squares", squares, 0)
        check_integer("samples", samples)
        if target_points is not None:
            check_integer("target_points", target_points)
        self.samples = samples
        self.target_points = target_points
        self.squares = squares

    def forward(self, comparison: Comparison) -> Tensor:
        points = comparison.points(self.stage)
        target = comparison.target(self.stage)
        lengths = comparison.lengths(self.stage)
        if self.target_points:
            target = _sample_without_replacement(target, self.target_points, lengths)
            lengths = None if lengths is None else lengths.clamp_max(self.target_points)
        point_queries, _ = self._sample_queries(points, None)
        to_target, _ = ops.nearest(point_queries, target, None, lengths)
        target_queries, query_lengths = self._sample_queries(target, lengths)
        to_points, _ = ops.nearest(target_queries, points, query_lengths)
        to_target = to_target + self.squares * to_target.square()
        to_points = to_points + self.squares * to_points.square()
        return chamfer_from_distances(to_target, to_points, "l1", None, query_lengths)

    def _sample_queries(
        self, clouds: Tensor, lengths: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Reduce ``(B, M, 3)`` to at most ``samples`` points, and return them and their lengths."""
        if clouds.shape[1] <= self.samples:
            return clouds, lengths
        shape = (len(clouds), self.samples)
        random_integers = torch.randint(_RANDOM_INTEGER_BOUND, shape, device=clouds.device)
        sizes = clouds.shape[1] if lengths is None else lengths[:, None]
        return ops.gather(clouds, random_integers % sizes), None


class Sharp(Term):
    """VE-PCN's sharp Chamfer distance: 5-norms, which stress the worst points, in both directions.

    Args:
        stage: Name of the stage to score.
        form: ``"released"`` takes the norm over all coordinates of the vectors to the nearest
            points. ``"paper"`` takes it over their lengths, and divides by the point count.
    """

    def __init__(self, stage: str = "final", form: str = "released") -> None:
        super().__init__(stage)
        check_choice("form", form, ("released", "paper"))
        self.form = form

    def forward(self, comparison: Comparison) -> Tensor:
        to_target, to_points = comparison.matches(self.stage)
        points = promote_to_float32(comparison.points(self.stage))
        target = comparison.target(self.stage)
        lengths = comparison.lengths(self.stage)
        if self.form == "paper":
            target_sizes = target.shape[1] if lengths is None else lengths
            point_error = _compute_five_norm(to_target.distance) / points.shape[1]
            target_error = _compute_five_norm(to_points.distance) / target_sizes
            return point_error + target_error
        point_offsets = compute_neighbor_offsets(points, target, to_target.indices[..., None], None)
        target_offsets = compute_neighbor_offsets(
            target, points, to_points.indices[..., None], lengths
        )
        point_error = _compute_five_norm(point_offsets.flatten(1))
        target_error = _compute_five_norm(target_offsets.flatten(1))
        return point_error + target_error


class EMD(Term):
    """``ops.emd`` between a stage and a random subset of the target that has the stage's size.

    Args:
        stage: Name of the stage to score.
        method: ``"auction"`` or ``"soft"``, as for ``ops.emd``.
    """

    def __init__(self, stage: str = "final", method: EMDMethod = "auction") -> None:
        super().__init__(stage)
        check_choice("method", method, ("auction", "soft"))
        self.method = method

    def forward(self, comparison: Comparison) -> Tensor:
        points = comparison.points(self.stage)
        target = comparison.target(self.stage)
        lengths = comparison.lengths(self.stage)
        point_count = points.shape[1]
        min_target_size = target.shape[1]
        if lengths is not None and not _is_recording_graph(lengths):
            min_target_size = int(lengths.min())
        if min_target_size < point_count:
            raise InputError(
                f"EMD matches each of the {point_count} points of the stage {self.stage!r} "
                f"with its own target point, but the targets have only {min_target_size}"
            )
        subset = _sample_without_replacement(target, point_count, lengths)
        distances = ops.emd(points, subset, self.method)
        # A graph cannot raise the error above, so it reports a small target as a non-finite loss.
        return distances if lengths is None else distances.where(lengths >= point_count, torch.nan)


def _is_recording_graph(tensor: Tensor) -> bool:
    """Return whether ``torch.compile`` or a CUDA graph capture rules out reading ``tensor``."""
    if torch.compiler.is_compiling():
        return True
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def _sample_without_replacement(clouds: Tensor, point_count: int, lengths: Tensor | None) -> Tensor:
    """Select up to ``point_count`` random points of ``(B, M, 3)``, with any padding last."""
    if clouds.shape[1] <= point_count:
        return clouds
    priorities = torch.rand(clouds.shape[:2], device=clouds.device)
    if lengths is not None:
        priorities = priorities.where(make_valid_mask(clouds, lengths), -1)
    return ops.gather(clouds, priorities.topk(point_count, sorted=lengths is not None).indices)


def _compute_five_norm(values: Tensor) -> Tensor:
    """Return the 5-norm of each row of ``(B, K)``, as ``(B,)``."""
    values = values.abs()
    # Scaling by the maximum keeps the fifth powers from underflowing.
    scale = values.detach().amax(1, keepdim=True).clamp_min(_EPSILON)
    power_sums = (values / scale).pow(5).sum(1)
    # A sum is at least 1 unless all values are 0, where the root's gradient is infinite.
    return scale[:, 0] * power_sums.clamp_min(_EPSILON).pow(0.2)
