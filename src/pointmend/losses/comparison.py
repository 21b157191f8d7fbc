"""The input of a loss term: a completion, its targets, and cached intermediate results."""

from collections.abc import Callable, Mapping

from torch import Tensor

from pointmend.networks import Completion
from pointmend.networks.blocks import sample_farthest_points
from pointmend.ops.batches import make_valid_mask
from pointmend.ops.chamfer_distance import NeighborMatches, match_nearest_neighbors


class Comparison:
    """A completion with its targets. Results that several terms need are computed once.

    The target of a stage is ``complete``, unless ``completion.labellers`` has an entry for it.

    A subclass of ``Completion`` can add cached results: its method ``name(stage, target, lengths)``
    is available as ``comparison.name(stage)``.

    Args:
        completion: The network's output.
        complete: Complete clouds, ``(B, M, 3)``, with their points in any order.
        lengths: Valid points of each complete cloud, ``(B,)``. None if nothing is padded.
        labels: Precomputed results of ``Completion.labellers``, each ``(B, K, 3)``, by stage.
            Missing ones are computed on first use.
    """

    def __init__(
        self,
        completion: Completion,
        complete: Tensor,
        lengths: Tensor | None = None,
        labels: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.completion = completion
        self._complete = complete
        self._lengths = lengths
        # A copy of all entries would make torch.compile recompile for each batch's ids or text.
        self._labels = {
            stage: labels[stage] for stage in completion.labellers if labels and stage in labels
        }
        self._matches: dict[str, tuple[NeighborMatches, NeighborMatches]] = {}
        self._farthest_points: dict[str | None, Tensor] = {}  # None is the key of ``complete``
        self._method_results: dict[tuple[str, str], Tensor] = {}  # by method name and stage

    def points(self, stage: str) -> Tensor:
        """Return the predicted clouds of a stage.

        Args:
            stage: Name of the stage. ``"final"`` is the output.

        Returns:
            The points, ``(B, N, 3)``.
        """
        return self.completion.stage(stage)

    def target(self, stage: str) -> Tensor:
        """Return the targets of a stage.

        Args:
            stage: Name of the stage.

        Returns:
            The points, ``(B, M, 3)``. Those from index ``lengths(stage)`` on are padding.
        """
        if stage not in self.completion.labellers:
            return self._complete
        if stage not in self._labels:
            self._labels[stage] = self.completion.labellers[stage](self._complete)
        return self._labels[stage]

    def lengths(self, stage: str) -> Tensor | None:
        """Return the sizes of a stage's targets.

        Args:
            stage: Name of the stage.

        Returns:
            The valid points of each target, ``(B,)``, or None if nothing is padded.
        """
        return None if stage in self.completion.labellers else self._lengths

    def matches(self, stage: str) -> tuple[NeighborMatches, NeighborMatches]:
        """Find the nearest neighbors between a stage and its target.

        Args:
            stage: Name of the stage.

        Returns:
            Euclidean distances and indices from the stage to the target, each ``(B, N)``, and from
            the target to the stage, each ``(B, M)``. Padding has distance 0.
        """
        if stage not in self._matches:
            self._matches[stage] = match_nearest_neighbors(
                self.points(stage), self.target(stage), None, self.lengths(stage)
            )
        return self._matches[stage]

    def thinned_target(self, stage: str) -> tuple[Tensor, Tensor | None]:
        """Reduce a stage's target to the stage's size by farthest point sampling.

        Each target is sampled once, for all stages that share it.

        Args:
            stage: Name of the stage, which has N points.

        Returns:
            The points, ``(B, min(N, M), 3)``, and their lengths, ``(B,)``, or None if nothing is
            padded.
        """
        target = self.target(stage)
        lengths = self.lengths(stage)
        point_count = min(self.points(stage).shape[1], target.shape[1])
        cache_key = stage if stage in self.completion.labellers else None
        sampled = self._farthest_points.get(cache_key)
        if sampled is None or sampled.shape[1] < point_count:
            if lengths is not None:
                # Sampling starts at the first point, so copies of it are never selected.
                target = target.where(make_valid_mask(target, lengths)[..., None], target[:, :1])
            # A prefix of a farthest point sample is one too, so this serves every smaller stage.
            stage_sizes = [cloud.shape[1] for cloud in self.completion.stages.values()]
            sample_count = min(max([point_count, *stage_sizes]), target.shape[1])
            sampled = sample_farthest_points(target, sample_count)
            self._farthest_points[cache_key] = sampled
        sampled_lengths = None if lengths is None else lengths.clamp_max(point_count)
        return sampled[:, :point_count], sampled_lengths

    def __getattr__(self, name: str) -> Callable[[str], Tensor]:
        if name.startswith("_") or not callable(getattr(self.completion, name, None)):
            raise AttributeError(f"a Comparison has no attribute {name!r}")

        def call_cached(stage: str) -> Tensor:
            if (name, stage) not in self._method_results:
                method = getattr(self.completion, name)
                result = method(stage, self.target(stage), self.lengths(stage))
                self._method_results[name, stage] = result
            return self._method_results[name, stage]

        return call_cached
