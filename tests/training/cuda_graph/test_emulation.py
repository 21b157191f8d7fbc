"""The CPU emulation and a real CUDA graph have the same semantics."""

import pytest
import torch

from pointmend.training.cuda_graph import backend
from tests.training.cuda_graph.emulation import EmulatedBackend


@pytest.fixture
def device(accelerator):
    return torch.empty(0, device=accelerator).device


def test_capture_has_no_effect_and_replay_reads_tensors_but_freezes_floats(device):
    total = torch.zeros(2, device=device)
    increment = torch.ones((), device=device)
    factors = [2.0]

    replay, doubled = backend.CudaBackend(device).capture(
        lambda: total.add_(increment) * factors[0]
    )
    assert total.tolist() == [0, 0]
    replay()
    increment.fill_(10)
    factors[0] = 3.0
    replay()

    assert total.tolist() == [11, 11]
    assert doubled.tolist() == [22, 22]


def test_replay_draws_the_random_numbers_of_an_eager_call_after_seeding(device):
    replay, noise = backend.CudaBackend(device).capture(lambda: torch.rand(5, device=device))

    for seed in (1, 2):
        torch.manual_seed(seed)
        expected = [torch.rand(5, device=device) for _ in range(2)]
        torch.manual_seed(seed)
        for values in expected:
            replay()
            assert torch.equal(noise, values)


@pytest.mark.parametrize(
    "function",
    [
        lambda values: values.sum().item(),
        lambda values: values.tolist(),
        lambda values: values[values > 0],
        lambda values: values[[0, 1]],
        lambda values: values.nonzero(),
    ],
)
def test_emulated_capture_raises_at_synchronization(function):
    values = torch.ones(3)
    with pytest.raises(RuntimeError, match="not permitted when stream is capturing"):
        EmulatedBackend(values.device).capture(lambda: function(values))
