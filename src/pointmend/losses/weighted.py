"""The weighted sum of loss terms."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pointmend.errors import InputError, check_number
from pointmend.losses.comparison import Comparison
from pointmend.losses.terms import Chamfer, Function, Term
from pointmend.networks import Completion
from pointmend.networks.base import as_completion
from pointmend.utils.serialization import register_serializable


@register_serializable
@dataclass
class Ramp:
    """A piecewise constant factor on a loss weight, as a function of the training step.

    Attributes:
        steps: Ascending boundaries.
        factors: One more than ``steps``. ``factors[i]`` applies up to and including ``steps[i]``,
            and the last one after that.
    """

    steps: Sequence[int]
    factors: Sequence[float]

    def __post_init__(self) -> None:
        if len(self.factors) != len(self.steps) + 1 or sorted(self.steps) != list(self.steps):
            raise InputError(
                f"a ramp needs ascending steps and one factor more than steps, got {self}"
            )

    def __call__(self, step: float) -> float:
        return self.factors[bisect_left(self.steps, step)]


class Loss(NamedTuple):
    """The result of a ``WeightedLoss``.

    Attributes:
        total: The weighted sum, ``()``.
        terms: The unweighted terms by name, each ``()`` and averaged over the batch.
    """

    total: Tensor
    terms: dict[str, Tensor]


def sum_weighted_terms(
    terms: Mapping[str, Tensor], weights: Mapping[str, float | Tensor]
) -> Tensor:
    """Compute the weighted sum of loss terms.

    Args:
        terms: The unweighted terms by name, each ``()``.
        weights: A number or a tensor, ``()``, by name. A term without one has weight 1.

    Returns:
        The sum, ``()``.
    """
    if not terms:
        raise InputError("the loss has no term with a positive weight for this network")
    return torch.stack([value * weights.get(name, 1) for name, value in terms.items()]).sum()


@register_serializable
class WeightedLoss(nn.Module):
    """The sum of weight x ramp x term, over its terms and the network's ``Completion.losses``.

    Args:
        terms: The terms by name. A term with weight 0 is never computed.
        weights: One for each term, and optionally for the network's losses.
        ramps: Factors for the weights that change with the training step.
    """

    def __init__(
        self,
        terms: Mapping[str, Term],
        weights: Mapping[str, float],
        ramps: Mapping[str, Ramp | None] | None = None,
    ) -> None:
        super().__init__()
        self.ramps = {name: ramp for name, ramp in (ramps or {}).items() if ramp}
        unweighted_names = (set(terms) | set(self.ramps)) - set(weights)
        if unweighted_names:
            raise InputError(f"weights has no entry for {', '.join(sorted(unweighted_names))}")
        for name, weight in weights.items():
            check_number(f"weights.{name}", weight, 0)
        self.weights = dict(weights)
        self.terms = nn.ModuleDict({name: term for name, term in terms.items() if weights[name]})

    def forward(
        self,
        completion: Completion | Tensor,
        target: Tensor,
        step: float = math.inf,
        lengths: Tensor | None = None,
        labels: Mapping[str, Tensor] | None = None,
    ) -> Loss:
        """Compute the loss.

        Args:
            completion: The network's output, or only its points, ``(B, N, 3)``.
            target: Complete clouds, ``(B, M, 3)``.
            step: The training step, for the ramps. The default gives their last factors.
            lengths: Valid points of each target, ``(B,)``. None if nothing is padded.
            labels: Precomputed targets, each ``(B, K, 3)``, of stages in ``Completion.labellers``.

        Returns:
            The weighted sum and the unweighted terms.
        """
        completion = as_completion(completion)
        terms = self.measure(Comparison(completion, target, lengths, labels))
        return self.weigh(terms, completion.loss_weights, step)

    def measure(self, comparison: Comparison) -> dict[str, Tensor]:
        """Compute the unweighted terms. They do not depend on the step, so this compiles once.

        Args:
            comparison: The completion and its targets.

        Returns:
            The batch mean, ``()``, of each term that applies and of each of the network's losses,
            except those with weight 0.
        """
        completion = comparison.completion
        for name in completion.losses:
            if name in self.terms:
                raise InputError(f"the network and the loss both have a term {name!r}; rename one")
        values = {
            name: term(comparison).mean()
            for name, term in self.terms.items()
            if isinstance(term, Term) and term.applies(completion)
        }
        network_values = {
            name: value.mean()
            for name, value in completion.losses.items()
            if self.weights.get(name) != 0
        }
        return values | network_values

    def weigh(
        self, terms: dict[str, Tensor], defaults: Mapping[str, float], step: float = math.inf
    ) -> Loss:
        """Sum the result of ``measure`` with its weights.

        Args:
            terms: The unweighted terms, each ``()``.
            defaults: The network's ``Completion.loss_weights``, for names that ``weights`` lacks.
                A name that both lack has weight 1.
            step: The training step, for the ramps. The default gives their last factors.

        Returns:
            The weighted sum and ``terms``.
        """
        return Loss(sum_weighted_terms(terms, {**defaults, **self.compute_weights(step)}), terms)

    def compute_weights(self, step: float) -> dict[str, float]:
        """Compute all weights at a training step.

        Args:
            step: The training step.

        Returns:
            The result of ``weight`` for each key of ``weights``.
        """
        return {name: self.weight(name, step) for name in self.weights}

    def weight(self, name: str, step: float) -> float:
        """Return the weight of a term at a training step.

        Args:
            name: A key of ``weights``.
            step: The training step.

        Returns:
            The weight, times its ramp's factor if it has a ramp.
        """
        ramp_factor = self.ramps[name](step) if name in self.ramps else 1
        return self.weights[name] * ramp_factor

    def stages(self) -> set[str]:
        """List the stages that the terms score.

        Returns:
            The names of the stages of all terms with a positive weight.
        """
        return {term.stage for term in self.terms.values() if isinstance(term, Term)}


LossLike = WeightedLoss | Term | Callable[[Tensor, Tensor], Tensor] | None


def as_loss(loss: LossLike) -> WeightedLoss:
    """Convert any supported loss to a ``WeightedLoss``.

    Args:
        loss: A ``WeightedLoss``, a ``Term``, a function of points and target, or None for CD-L1.

    Returns:
        ``loss`` itself, or a loss with one term of weight 1, which is named after its stage.
    """
    if isinstance(loss, WeightedLoss):
        return loss
    term: Term
    if loss is None:
        term = Chamfer()
    elif isinstance(loss, Term):
        term = loss
    elif callable(loss) and not isinstance(loss, type):
        term = Function(loss)
    else:
        raise InputError(f"loss must be a WeightedLoss, a Term or a function, got {loss!r}")
    return WeightedLoss({term.stage: term}, {term.stage: 1})
