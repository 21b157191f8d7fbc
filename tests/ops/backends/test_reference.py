"""The reference backend. The tests of the public operators compare it with brute force."""

import torch

from pointmend.ops.backends import reference
from tests.ops.helpers import assert_same_neighbors


def test_knn_in_chunks_matches_single_chunk(monkeypatch):
    arguments = (torch.rand(2, 50, 3), torch.rand(2, 70, 3), None, None, 4)
    expected = reference.knn(*arguments)
    monkeypatch.setattr(reference, "CHUNK_PAIRS", 1000)
    assert_same_neighbors(reference.knn(*arguments), expected)
