"""The numba backend against the reference backend. Indices must be identical."""

import subprocess
import sys
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pointmend import ops
from pointmend.ops.backends import reference
from pointmend.ops.backends.numba import operators
from pointmend.ops.backends.numba.thread_pool import DEFAULT_LAUNCHER, EXECUTOR_LAUNCHER
from tests.ops.clouds import draw_batches, make_cloud
from tests.ops.helpers import assert_same_neighbors

pytestmark = pytest.mark.slow

PEAK_MEMORY_SCRIPT = """
import resource, torch
from pointmend import ops

def measure_peak_bytes(a):
    b = a.flip(1)
    ops.chamfer(a, b), ops.knn(a, b, 4), ops.ball_query(a, b, 0.01, 4)
    ops.farthest_point_sample(a, a.shape[1] // 10)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

baseline = measure_peak_bytes(torch.rand(1, 100, 3))
measure_peak_bytes(torch.rand(1, 1_000_000, 3))
print((measure_peak_bytes(torch.zeros(1, 1_000_000, 3)) - baseline) / 1e6)
"""


def assert_matches_reference(name, *arguments):
    """Compare one operator's results. ``assert_close`` requires integer tensors to be equal."""
    assert_close(getattr(operators, name)(*arguments), getattr(reference, name)(*arguments))


@given(draw_batches(), st.sampled_from([1, 2, 3, 16, 40]))
def test_knn_matches_reference(batch, k):
    query, points, _, _ = batch
    k = min(k, points.shape[1])
    distances, indices = operators.knn(*batch, k)
    expected_distances, expected_indices = reference.knn(*batch, k)
    is_out_of_range = (query.abs() > 1e17).any(-1, keepdim=True)  # the documented limit
    expected_distances.masked_fill_(is_out_of_range & distances.isnan(), torch.nan)
    assert_same_neighbors((distances, indices), (expected_distances, expected_indices))


@given(draw_batches())
def test_nearest_both_ways_matches_reference(batch):
    actual_indices = operators.nearest_both_ways(*batch)[1::2]
    assert_close(actual_indices, reference.nearest_both_ways(*batch)[1::2])


@given(draw_batches(), st.sampled_from([0.01, 0.25, 0.5, 1.0, 100.0]), st.sampled_from([1, 5, 32]))
def test_ball_query_matches_reference(batch, radius, k):
    assert_matches_reference("ball_query", *batch, radius, k)


def test_ball_query_on_mostly_zero_points_matches_reference():
    points = torch.randn(2, 5000, 3) * 0.1
    points[0, 500:] = 0
    points[1, torch.rand(5000) < 0.9] = 0
    assert_matches_reference("ball_query", points, points, None, None, 0.02, 32)


@given(draw_batches(), st.sampled_from([1, 10, 300, 800]))
def test_farthest_point_sample_matches_reference(batch, sample_count):
    points, _, lengths, _ = batch
    assert_matches_reference("farthest_point_sample", points, lengths, sample_count)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", ["blob", "lattice"])
def test_searches_in_three_level_tree_match_reference(kind, dtype):
    generator = torch.Generator().manual_seed(1)
    query = make_cloud(kind, (1, 900), generator).to(dtype)
    points = make_cloud(kind, (1, 9000), generator).to(dtype)
    batch = (query, points, None, None)
    for k in (1, 20):
        assert_same_neighbors(operators.knn(*batch, k), reference.knn(*batch, k))
    for radius in (0.1, 0.3, 1.0):
        assert_matches_reference("ball_query", *batch, radius, 8)
    assert_matches_reference("farthest_point_sample", points, None, 1200)


def test_max_pooling_with_ties_matches_reference():
    rows = torch.randn(19, 7, 5)
    weight = torch.randn(70, 5)
    values = (rows @ weight.T).round()
    assert_matches_reference("max_over_rows", values)
    _, argmax_indices = operators.max_over_rows(values)
    grad_output = torch.randn(19, 70)
    assert_matches_reference(
        "max_pooled_linear_backward", grad_output, argmax_indices, rows, weight
    )


def test_softmax_pooling_matches_reference():
    logits, values, grad_output = torch.randn(3, 2, 64, 64) / 3
    values = values[..., :32]
    assert_matches_reference("softmax_pool", logits, values)
    output = reference.softmax_pool(logits, values)
    assert_matches_reference("softmax_pool_backward", grad_output[:, 0], logits, values, output)


def test_winograd_in_float64_matches_reference():
    volume, grad_output = torch.randn(2, 1, 8, 8, 8, 18, dtype=torch.float64)
    weight = torch.randn(18, 3, 3, 3, 18).double()
    assert_matches_reference("winograd_convolution", volume, weight, torch.randn(18).double())
    assert_matches_reference("winograd_weight_gradient", volume, grad_output)


@pytest.mark.parametrize(
    "thread_pool",
    [(DEFAULT_LAUNCHER, 1), (DEFAULT_LAUNCHER, 9), (EXECUTOR_LAUNCHER, 3)],
    ids=["serial", "openmp", "executor"],
)
def test_knn_on_any_thread_pool_matches_reference(monkeypatch, thread_pool):
    arguments = (torch.rand(2, 300, 3), torch.rand(2, 9000, 3), None, torch.tensor([9000, 20]), 5)
    monkeypatch.setattr(operators, "get_thread_pool", lambda: thread_pool)
    assert_same_neighbors(operators.knn(*arguments), reference.knn(*arguments))


def test_kernels_run_in_forked_workers_after_running_in_parent(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    clouds = torch.rand(4, 1, 3000, 3)
    expected = [ops.chamfer(cloud, cloud.flip(2)) for cloud in clouds]
    loader = torch.utils.data.DataLoader(
        clouds,
        batch_size=None,
        collate_fn=lambda cloud: ops.chamfer(cloud, cloud.flip(2)),
        num_workers=2,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert_close(list(loader), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory in Linux's units")
def test_searches_on_coincident_points_use_linear_memory():
    command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT]
    bytes_per_point = float(subprocess.run(command, capture_output=True, check=True).stdout)
    assert bytes_per_point < 400
