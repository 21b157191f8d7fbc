"""The searches in standard operators return what the reference backend does."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from pointmend import ops
from pointmend.deployment.operators import StandardOperators, search_sorted
from pointmend.ops.dispatch import use_cpu_backend

quick = settings(max_examples=20, deadline=None, derandomize=True)
seeds = st.integers(0, 1000)
sizes = st.integers(1, 12)


def sample_grid_clouds(seed, point_count, is_padded):
    """Return two clouds on a coarse grid, so that distances tie, and their lengths."""
    generator = torch.Generator().manual_seed(seed)
    points = torch.randint(3, (2, point_count, 3), generator=generator) / 4
    lengths = torch.randint(1, point_count + 1, (2,), generator=generator)
    return points, lengths if is_padded else None


def assert_matches_reference(function, *arguments):
    with use_cpu_backend("torch"):
        expected = function(*arguments)
    with StandardOperators(for_onnx=False):
        assert_close(function(*arguments), expected, rtol=0, atol=0)


@quick
@given(seeds, sizes, sizes, sizes, st.booleans())
def test_neighbor_searches_with_ties_match_reference(seed, query_count, point_count, k, is_padded):
    query, query_lengths = sample_grid_clouds(seed, query_count, is_padded)
    points, lengths = sample_grid_clouds(seed + 1, point_count, is_padded)
    assert_matches_reference(ops.knn, query, points, min(k, point_count), query_lengths, lengths)
    assert_matches_reference(ops.ball_query, query, points, 0.5, k, query_lengths, lengths)
    assert_matches_reference(ops.chamfer, query, points, "l1", query_lengths, lengths)


@quick
@given(seeds, sizes, sizes, st.booleans())
def test_sampling_with_duplicates_matches_reference(seed, point_count, sample_count, is_padded):
    points, lengths = sample_grid_clouds(seed, point_count, is_padded)
    assert_matches_reference(ops.farthest_point_sample, points, sample_count, lengths)


@quick
@given(seeds, sizes, st.booleans())
def test_search_sorted_with_equal_elements_matches_torch(seed, size, right):
    generator = torch.Generator().manual_seed(seed)
    sequence = torch.randint(6, (2, size), generator=generator).sort().values
    values = torch.arange(-1, 7).repeat(2, 1)
    expected = torch.searchsorted(sequence, values, right=right)
    assert torch.equal(search_sorted(sequence, values, right=right), expected)
