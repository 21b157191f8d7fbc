import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from pointmend.geometry.triangle_tree import TriangleTree
from pointmend.ops.dispatch import use_cpu_backend
from tests.geometry.helpers import have_common_point

with_each_backend = pytest.mark.parametrize(
    "backend", ["scipy", pytest.param("numba", marks=pytest.mark.slow)]
)


def find_pairs(backend, triangles, queries, gap=0, ranks=None):
    with use_cpu_backend(backend):
        pairs = TriangleTree(triangles, ranks).find_touching_pairs(queries, gap, ranks=ranks)
    return sorted(zip(*(indices.tolist() for indices in pairs), strict=True))


@with_each_backend
@settings(max_examples=8)
@given(seed=st.integers(0, 1000), triangle_count=st.integers(0, 6), query_count=st.integers(0, 5))
def test_find_touching_pairs_matches_linear_program(backend, seed, triangle_count, query_count):
    rng = np.random.default_rng(seed)
    triangles = rng.random((triangle_count, 3, 3))
    queries = rng.random((query_count, 3, 3))
    queries[:1, 2] = queries[:1, 1]  # a segment
    expected = [
        (row, column)
        for row, column in np.ndindex(query_count, triangle_count)
        if have_common_point(queries[row], triangles[column])
    ]
    assert find_pairs(backend, triangles, queries) == expected


@with_each_backend
@pytest.mark.parametrize(("gap", "expected"), [(0.009, []), (0.011, [(0, 0)])])
def test_find_touching_pairs_reports_triangles_within_gap(backend, gap, expected):
    triangles = np.array([[[0.0, 0, 0], [1, 0, 0], [0, 1, 0]]])
    assert find_pairs(backend, triangles, triangles + np.array([0, 0, 0.01]), gap) == expected


@pytest.mark.slow
@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_backends_find_same_pairs_in_crumpled_sphere(seed):
    sphere = trimesh.creation.icosphere(4)
    noise = np.random.default_rng(seed).normal(0, 0.02, sphere.vertices.shape)
    triangles = np.array(sphere.vertices + noise)[sphere.faces]
    ranks = np.arange(len(triangles))

    expected = find_pairs("scipy", triangles, triangles, 1e-6, ranks)

    assert expected
    assert all(row < column for row, column in expected)
    assert find_pairs("numba", triangles, triangles, 1e-6, ranks) == expected
