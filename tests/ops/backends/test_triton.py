"""The Triton kernels return the reference backend's indices, and compile for real GPUs."""

import itertools
import json
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from torch.testing import assert_close

from pointmend import ops
from pointmend.ops import neighbors, registry
from pointmend.ops.backends import reference
from tests.helpers import sample_chair_clouds
from tests.ops.backends.triton_backend import load_triton_backend
from tests.ops.clouds import draw_batches, finite_cloud_kinds, make_cloud
from tests.ops.helpers import compute_gradients, compute_pairwise_distances

pytestmark = pytest.mark.slow

HAS_GPU = torch.cuda.is_available()
# The interpreter takes milliseconds for each tile, so there both tiles and clouds are small.
small_batches = draw_batches((1, 2, 15, 64, 65, 700, 3000) if HAS_GPU else (1, 2, 15, 16, 17, 70))
few_examples = settings(max_examples=40 if HAS_GPU else 14)


@pytest.fixture(params=["small_cloud_path", "large_cloud_path"])
def backend(request, monkeypatch):
    backend = load_triton_backend()
    from pointmend.ops.backends.triton import sampling, search

    if not HAS_GPU:
        monkeypatch.setattr(search, "TILE_SIZE", 16)
    if request.param == "large_cloud_path":
        monkeypatch.setattr(search, "MIN_PAIRS_TO_SORT", 0)
        monkeypatch.setattr(search, "MAX_GROUP_SIZE", 2)
        monkeypatch.setattr(sampling, "MAX_BYTES_FOR_DISTANCES_IN_REGISTERS", 0)
        monkeypatch.setattr(sampling, "BLOCK_SIZE", 32)
    return backend


@few_examples
@given(small_batches, st.sampled_from([1, 2, 3, 20]))
def test_knn_matches_reference(backend, batch, k):
    k = min(k, batch[1].shape[1])
    assert_close(backend.knn(*batch, k), reference.knn(*batch, k), equal_nan=True)


@few_examples
@given(small_batches)
def test_nearest_both_ways_matches_reference(backend, batch):
    expected = reference.nearest_both_ways(*batch)
    assert_close(backend.nearest_both_ways(*batch), expected, equal_nan=True)


@few_examples
@given(small_batches, st.sampled_from([0.01, 0.5, 1.0, 100.0]), st.sampled_from([1, 5, 32]))
def test_ball_query_matches_reference(backend, batch, radius, k):
    expected = reference.ball_query(*batch, radius, k)
    assert torch.equal(backend.ball_query(*batch, radius, k), expected)


@few_examples
@given(small_batches, st.sampled_from([1, 10, 20]))
def test_farthest_point_sample_matches_reference(backend, batch, sample_count):
    points, _, lengths, _ = batch
    expected = reference.farthest_point_sample(points, lengths, sample_count)
    assert torch.equal(backend.farthest_point_sample(points, lengths, sample_count), expected)


@pytest.fixture
def sampling(monkeypatch):
    """The sampling module, set to use parallel rounds for any size."""
    load_triton_backend()
    from pointmend.ops.backends.triton import sampling

    monkeypatch.setattr(sampling, "MIN_SAMPLES_FOR_ROUNDS", 0)
    monkeypatch.setattr(sampling, "MIN_PAIRS_FOR_ROUNDS", 0)
    if not HAS_GPU:
        monkeypatch.setattr(sampling, "CANDIDATE_COUNT", 32)
        monkeypatch.setattr(sampling, "TILE_SIZE", 16)
        monkeypatch.setattr(sampling, "BLOCK_SIZE", 64)
    return sampling


@few_examples
@given(small_batches, st.sampled_from([1, 12, 80]), st.sampled_from([2, 7]), st.booleans())
def test_sampling_in_rounds_with_any_round_count_matches_reference(
    sampling, batch, sample_count, round_count, use_float64
):
    points, _, lengths, _ = batch
    arguments = (points.double() if use_float64 else points, lengths, sample_count)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "estimate_round_count", lambda _: round_count)
        actual = load_triton_backend().farthest_point_sample(*arguments)
    assert torch.equal(actual, reference.farthest_point_sample(*arguments))


def test_sampling_in_rounds_of_surface_needs_no_sequential_steps(sampling, monkeypatch):
    launch_kernel = sampling.launch.launch_kernel

    def skip_sequential_kernel(kernel, *arguments, **options):
        if kernel is not sampling.sampling_kernels.sample_remaining:
            launch_kernel(kernel, *arguments, **options)

    monkeypatch.setattr(sampling.launch, "launch_kernel", skip_sequential_kernel)
    points = sample_chair_clouds(1, 16384 if HAS_GPU else 128)
    arguments = (points, None, points.shape[1] // 2)
    actual = load_triton_backend().farthest_point_sample(*arguments)
    assert torch.equal(actual, reference.farthest_point_sample(*arguments))


@few_examples
@given(small_batches, st.sampled_from([1, 2]), st.booleans())
def test_neighbor_distances_backward_matches_reference(batch, k, points_need_grad):
    query, points, query_lengths, _ = batch
    distances, indices = reference.knn(*batch, min(k, points.shape[1]))
    grad_output = torch.arange(distances.numel()).view_as(distances).sin()
    arguments = (grad_output, distances, indices, query, points, query_lengths, points_need_grad)
    actual = load_triton_backend().neighbor_distances_backward(*arguments)
    expected = reference.neighbor_distances_backward(*arguments)
    assert_close(actual, expected, rtol=1e-4, atol=1e-4, equal_nan=True)


def test_chamfer_with_fused_backward_matches_unfused_gradients(clouds, monkeypatch):
    expected = compute_gradients(ops.chamfer(*clouds), *clouds)
    kernel = load_triton_backend().neighbor_distances_backward
    monkeypatch.setattr(neighbors, "_can_fuse_backward", lambda _: True)
    monkeypatch.setattr(registry, "neighbor_distances_backward", kernel)
    assert_close(compute_gradients(ops.chamfer(*clouds), *clouds), expected)


def assert_assignment_is_within_tolerance(a, b, assignment):
    assert assignment.sort().values.tolist() == list(range(len(a)))
    costs = compute_pairwise_distances(a[None], b[None])[0]
    optimum = costs[linear_sum_assignment(costs)].sum()
    assert costs[torch.arange(len(a)), assignment].sum() <= 1.01 * optimum


@settings(max_examples=40 if HAS_GPU else 6)
@given(
    finite_cloud_kinds,
    finite_cloud_kinds,
    st.sampled_from([1, 2, 17, 700] if HAS_GPU else [1, 2, 11]),
    st.integers(0, 999),
)
def test_solve_assignment_is_within_tolerance_of_exact(a_kind, b_kind, size, seed):
    generator = torch.Generator().manual_seed(seed)
    a = make_cloud(a_kind, (1, size), generator)
    b = make_cloud(b_kind, (1, size), generator)
    assignment = load_triton_backend().solve_assignment(a, b, None, 0.01)
    assert_assignment_is_within_tolerance(a[0], b[0], assignment[0])


def test_solve_assignment_with_padding_and_coincident_clouds_is_within_tolerance(monkeypatch):
    backend = load_triton_backend()
    size = 2048 if HAS_GPU else 20
    if not HAS_GPU:
        monkeypatch.setattr("pointmend.ops.backends.triton.auction.BLOCK_SIZE", 16)
    a, b = sample_chair_clouds(4, size).chunk(2)
    b[0] = a[0].flip(0) + 1e-7 * torch.randn_like(a[0])  # needs the launch in float64
    a[1, -3:] = torch.nan
    assignment = backend.solve_assignment(a, b, torch.tensor([size, size - 3]), 0.01)
    assert_assignment_is_within_tolerance(a[0], b[0], assignment[0])
    assert_assignment_is_within_tolerance(a[1, :-3], b[1, :-3], assignment[1, :-3])
    assert assignment[1, -3:].tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_kernels_with_default_tile_size_match_reference(dtype):
    backend = load_triton_backend()
    generator = torch.Generator().manual_seed(0)
    query = make_cloud("blob", (1, 20), generator).to(dtype)
    points = make_cloud("blob", (1, 9000), generator).to(dtype)
    pair = (query, points[:, :1000], None, None)
    assert_close(backend.knn(*pair, 2), reference.knn(*pair, 2))
    assert torch.equal(backend.ball_query(*pair, 0.3, 4), reference.ball_query(*pair, 0.3, 4))
    actual = backend.farthest_point_sample(points, None, 9)  # the coordinates exceed the registers
    assert torch.equal(actual, reference.farthest_point_sample(points, None, 9))


def test_kernels_compile_for_sm80_and_sm90_without_fma(tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.ops.backends.compile_triton_kernels"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    records = json.loads(result.stdout)
    names = {"compute_morton_codes", "pack_tiles", "search_knn", "search_ball"}
    names |= {"sample_in_registers", "select_candidates", "accept_candidates"}
    names |= {"update_min_distances", "sample_remaining"}
    names |= {"match_both_ways", "accumulate_distance_gradients", "run_auction"}
    actual = {(record["name"], record["architecture"]) for record in records}
    assert actual == set(itertools.product(names, (80, 90)))
    assert all(record["cubin_bytes"] > 1000 and not record["uses_fma"] for record in records)
