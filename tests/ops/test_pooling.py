"""The max-pooled linear layer, on every backend."""

import pytest
import torch
from torch.testing import assert_close

from pointmend import ops
from pointmend.ops import pooling
from tests.ops.helpers import compute_gradients

pytestmark = pytest.mark.usefixtures("each_backend")


def test_max_pooled_linear_in_chunks_matches_dense_values_and_gradients(monkeypatch):
    monkeypatch.setattr(pooling, "CHUNK_ELEMENTS", 2000)
    rows = torch.randn(2, 9, 11, 6, requires_grad=True)
    weight = torch.randn(40, 6, requires_grad=True)
    actual = ops.max_pooled_linear(rows, weight)
    expected = (rows @ weight.T).amax(-2)
    assert_close(actual, expected)
    assert_close(compute_gradients(actual, rows, weight), compute_gradients(expected, rows, weight))


def test_max_pooled_linear_propagates_nan_to_its_group_only():
    rows = torch.randn(2, 5, 4)
    rows[0, 2, 0] = torch.nan
    assert ops.max_pooled_linear(rows, torch.randn(3, 4)).isnan().all(1).tolist() == [True, False]
