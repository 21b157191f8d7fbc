"""Parameters, MACs, latency and peak memory."""

import pytest
import torch
from torch import nn

from pointmend.networks import PCN
from pointmend.profiling import count_macs, measurement, profile_network
from pointmend.profiling.memory import measure_peak_memory


@pytest.fixture(autouse=True)
def _time_few_calls(monkeypatch):
    monkeypatch.setattr(measurement, "_MIN_TIMED_SECONDS", 0)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_profile_pcn_counts_published_and_fused_macs_per_cloud(batch_size):
    network = PCN(10, (4,), (6,), (), coarse_points=2, fold_widths=(5,), fold_side=2)

    profile = profile_network(network, batch_size=batch_size)

    shared_macs = 10 * 3 * 4 + 6 * 6 + 8 * 5 * 3
    assert profile.macs == shared_macs + 10 * 8 * 6 + 8 * (2 + 3 + 6) * 5
    # The folding multiplies the grid, the coarse points and the code at their own sizes.
    assert profile.fused_macs == shared_macs + (10 + 1) * 4 * 6 + (4 * 2 + 2 * 3 + 6) * 5
    assert profile.parameters == 4 * 4 + 9 * 6 + 7 * 6 + 12 * 5 + 6 * 3
    assert (profile.batch_size, profile.input_points, profile.output_points) == (batch_size, 10, 8)
    assert network.training


def test_profile_plain_module_measures_median_latency_and_memory(monkeypatch):
    clock = iter([0, 1, 0, 2, 0, 3, 0, 4, 0, 50])
    monkeypatch.setattr(measurement, "perf_counter", lambda: next(clock))
    network = nn.Sequential(nn.Linear(3, 5, bias=False), nn.Linear(5, 3, bias=False))

    profile = profile_network(network, batch_size=2)

    assert profile.latency_ms == 3000
    assert profile.peak_memory_bytes == 4 * (30 + 2 * 2048 * (3 + 5 + 3))


def test_count_macs_includes_torch_multi_head_attention():
    attention = nn.MultiheadAttention(8, 2, batch_first=True).eval()
    tokens = torch.rand(1, 5, 8)
    with torch.no_grad():
        macs = count_macs(lambda: attention(tokens, tokens, tokens, need_weights=False))
    assert macs == 4 * 5 * 8 * 8 + 2 * 5 * 5 * 8


def test_peak_memory_excludes_views_freed_and_existing_tensors():
    existing = torch.zeros(1000)

    def allocate():
        for _ in range(3):
            existing[:100].add(1).view(10, 10).mul_(2).repeat(2, 1)

    assert measure_peak_memory(allocate, torch.device("cpu")) == 4 * (100 + 200)


@pytest.mark.gpu
def test_profile_on_cuda_counts_same_macs():
    network = PCN(10, (4,), (6,), (), coarse_points=2, fold_widths=(5,), fold_side=2)
    profile = profile_network(network, "cuda")
    assert profile.macs == profile_network(network).macs
    assert profile.peak_memory_bytes > 4 * profile.parameters
