"""The comparison of a replay with an eager step from the same state."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from pointmend.errors import InputError
from pointmend.training.cuda_graph.update import LossValues
from pointmend.utils.global_rng import preserve_rng_state

_RELATIVE_TOLERANCE = 1e-3  # of a loss term, or of the step's change to a group of tensors
# Atomic additions make eager steps differ from each other. A replay may differ this much more.
_NOISE_FACTOR = 4.0
_MAX_ATTEMPT_COUNT = 5


def _take_snapshot(groups: Mapping[str, Sequence[Tensor]]) -> dict[str, Tensor]:
    """Copy each group into one vector.

    A value that is not finite becomes 0. The loss scaler and the divergence guard handle those.
    """
    with torch.no_grad():
        return {
            name: torch.cat([tensor.flatten() for tensor in group]).float().nan_to_num_(0, 0, 0)
            for name, group in groups.items()
        }


def _compute_distance(first: Tensor, second: Tensor | float) -> float:
    """Return the Euclidean distance between two vectors."""
    return torch.linalg.vector_norm(first - second, dtype=torch.float64).item()


def check_replay(
    replay: Callable[[], LossValues],
    run_eagerly: Callable[[], LossValues],
    state: Mapping[str, Sequence[Tensor]],
    device: torch.device,
) -> None:
    """Check that a replay computes the loss and the update of an eager step.

    Both start from the current state and random numbers, which are restored afterwards. If they
    differ, both are repeated, to tell an error from the noise of nondeterministic kernels.

    Args:
        replay: Replays the graph.
        run_eagerly: Runs the same step eagerly.
        state: All tensors that a step modifies, in named groups.
        device: The device of the step.

    Raises:
        InputError: A loss term or a group of ``state`` differs in every attempt.
    """
    initial = _take_snapshot(state)
    tensors = [tensor.detach() for group in state.values() for tensor in group]
    initial_values = [tensor.clone() for tensor in tensors]

    def run_and_restore(run_step: Callable[[], LossValues]) -> dict[str, Tensor]:
        with preserve_rng_state(device):
            loss = run_step()
        names = ["the loss", *(f"the loss term {name}" for name in loss.term_names)]
        losses = {name: [value] for name, value in zip(names, loss.values, strict=True)}
        snapshot = _take_snapshot({**losses, **state})
        for tensor, initial_value in zip(tensors, initial_values, strict=True):
            tensor.copy_(initial_value)
        return snapshot

    expected = run_and_restore(run_eagerly)
    # The groups that no replay has matched yet, with the largest distance that is accepted.
    tolerances = {
        name: _RELATIVE_TOLERANCE * _compute_distance(values, initial.get(name, 0.0))
        for name, values in expected.items()
    }
    for _ in range(_MAX_ATTEMPT_COUNT):
        actual = run_and_restore(replay)
        if actual.keys() != expected.keys():
            raise InputError("cuda_graph=true needs the same loss terms in every step")
        errors = {name: _compute_distance(actual[name], expected[name]) for name in tolerances}
        tolerances = {name: limit for name, limit in tolerances.items() if errors[name] > limit}
        if not tolerances:
            return
        repeated = run_and_restore(run_eagerly)
        for name, limit in tolerances.items():
            noise = _compute_distance(repeated[name], expected[name])
            tolerances[name] = max(limit, _NOISE_FACTOR * noise)
    name, limit = next(iter(tolerances.items()))
    raise InputError(
        f"cuda_graph=true: a replay differs from an eager step in {name}, by {errors[name]:.3g} "
        f"where {limit:.3g} is allowed. A graph freezes the Python values that the network and "
        "the loss read; keep those that change in tensors, or train with cuda_graph=false"
    )
