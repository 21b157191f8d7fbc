"""``check_replay`` accepts the noise of eager steps, and no systematic difference."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pointmend.errors import InputError
from pointmend.training.cuda_graph.comparison import check_replay
from pointmend.training.cuda_graph.update import LossValues


def check_steps(replay_change, noise_scale, seed):
    """Compare steps that add 1 and ``replay_change``, plus noise, to weights of 1000."""
    weights = torch.full((20,), 1000.0)
    generator = torch.Generator().manual_seed(seed)  # check_replay restores only the global ones

    def run_step(change):
        weights.add_(change + noise_scale * torch.randn(20, generator=generator))
        return LossValues(("final",), torch.rand(2))

    check_replay(
        lambda: run_step(replay_change), lambda: run_step(1), {"weights": [weights]}, weights.device
    )
    return weights


@settings(max_examples=15)
@given(noise_scale=st.sampled_from([0, 0.01, 1]), seed=st.integers(0, 1000))
def test_check_replay_with_noisy_steps_passes_and_restores_state(noise_scale, seed):
    assert check_steps(1, noise_scale, seed).eq(1000).all()


@pytest.mark.parametrize(("replay_change", "noise_scale"), [(1.01, 0), (0, 0.05), (torch.nan, 0)])
def test_check_replay_with_different_update_raises(replay_change, noise_scale):
    with pytest.raises(InputError, match="differs from an eager step in weights"):
        check_steps(replay_change, noise_scale, seed=0)
