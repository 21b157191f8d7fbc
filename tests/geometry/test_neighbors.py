import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pointmend.geometry.neighbors import label_connected_components


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=40))
def test_label_connected_components_matches_scipy(edges):
    sources, targets = np.array(edges, int).reshape(-1, 2).T
    adjacency = coo_array((np.ones(len(edges)), (sources, targets)), (30, 30))
    _, expected = connected_components(adjacency, directed=False)
    actual = label_connected_components(30, sources, targets)
    assert np.array_equal(actual[:, None] == actual, expected[:, None] == expected)
