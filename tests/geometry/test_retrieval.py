from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pointmend import ops
from pointmend.data.cache import CachedArrays
from pointmend.geometry.retrieval import ChamferIndex
from tests.helpers import sample_chair_clouds
from tests.ops.clouds import finite_cloud_kinds, make_cloud

pytestmark = pytest.mark.slow


def compute_chamfer_matrix(queries, clouds, norm="l1"):
    rows = [[ops.chamfer(query[None], cloud[None], norm) for cloud in clouds] for query in queries]
    return torch.tensor(rows)


@settings(max_examples=25)
@given(
    finite_cloud_kinds,
    finite_cloud_kinds,
    st.integers(0, 999),
    st.sampled_from([0.01, 1, 5]),
    st.sampled_from(["l1", "l2"]),
)
def test_chamfer_index_bounds_hold_and_result_matches_brute_force(
    distribution, query_distribution, seed, query_count, norm
):
    generator = torch.Generator().manual_seed(seed)
    clouds = [make_cloud(distribution, (1 + 7 * i,), generator) for i in range(20)]
    queries = [make_cloud(query_distribution, (size,), generator) for size in (1, 30, 300)]
    queries.append(clouds[5])
    index = ChamferIndex(clouds, query_count, norm=norm)
    distances = compute_chamfer_matrix(queries, clouds, norm)
    bounds = sum(index.compute_lower_bounds(queries)) / (2 if norm == "l1" else 1)
    assert (bounds <= distances.numpy()).all()
    actual = [distance for _, distance in index.nearest(queries)]
    assert actual == pytest.approx(distances.amin(1).tolist(), rel=1e-5)


def test_chamfer_index_bounds_are_tight_on_realistic_shapes():
    clouds, queries = sample_chair_clouds(36, 2048).chunk(2)
    index = ChamferIndex(clouds)
    distances = compute_chamfer_matrix(queries, clouds)
    bounds = sum(index.compute_lower_bounds(queries[:16])) / 2
    assert (bounds / distances[:16].numpy()).mean() > 0.8
    assert [nearest for nearest, _ in index.nearest(queries)] == distances.argmin(1).tolist()


def test_chamfer_index_reuses_cached_grids_only_for_same_clouds():
    clouds = list(torch.rand(21, 50, 3))
    cache = partial(CachedArrays, "grids")

    def open_existing_cache(key, _write_grids):
        return cache(key, lambda _: pytest.fail("the grids were built again"))

    expected = ChamferIndex(clouds[:18], 1).nearest(clouds[18:])
    assert ChamferIndex(clouds[:18], 1, cache).nearest(clouds[18:]) == expected
    assert ChamferIndex(clouds[:18], 1, open_existing_cache).nearest(clouds[18:]) == expected
    assert ChamferIndex(clouds[1:19], 1, cache).nearest(clouds[18:19]) == [(17, 0)]
