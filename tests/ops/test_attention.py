"""Attention operators against their definitions in float64."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pointmend import ops
from tests.ops.helpers import assert_matches_float64

pytestmark = pytest.mark.slow


@given(
    st.sampled_from([64, 70, 192]),
    st.sampled_from([4, 7, 64, 140]),
    st.sampled_from([24, 64, 128]),
    st.sampled_from([1, 5]),
)
def test_attend_matches_float64(query_count, key_count, head_channels, logit_scale):
    def run_reference(*inputs):
        query, key, value = (x.unflatten(2, (2, head_channels)).transpose(1, 2) for x in inputs)
        weights = (query @ key.mT / head_channels**0.5).softmax(-1)
        return (weights @ value).transpose(1, 2).flatten(2)

    query = logit_scale * torch.randn(2, query_count, 2 * head_channels)
    key, value = torch.randn(2, 2, key_count, 2 * head_channels)
    assert_matches_float64(lambda *inputs: ops.attend(*inputs, 2), run_reference, query, key, value)


@pytest.mark.usefixtures("each_thread_count")
@given(
    st.integers(1, 20),
    st.integers(1, 21),
    st.sampled_from([5, 16, 48]),
    st.integers(1, 3),
    st.sampled_from([1, 300]),
)
def test_softmax_pool_matches_float64(group_count, group_size, channels, ratio, logit_scale):
    def run_reference(logits, values):
        weights = logits.unflatten(3, (ratio, channels)).softmax(2)
        return torch.einsum("bnkrc,bnkc->bnrc", weights, values)

    logits = logit_scale * torch.randn(2, group_count, group_size, ratio * channels)
    values = torch.randn(2, group_count, group_size, channels)
    assert_matches_float64(ops.softmax_pool, run_reference, logits, values)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_attention_propagates_non_finite_value_to_its_cloud_only(value):
    rows, finite_rows = torch.rand(2, 2, 64, 64)
    rows[1, 5, 7] = value
    outputs = (ops.attend(rows, finite_rows, finite_rows, 1), ops.softmax_pool(rows, finite_rows))
    for output in outputs:
        assert output.isfinite().flatten(1).all(1).tolist() == [True, False]


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: ops.attend(rows, rows, rows[:, :60], 1),
        lambda rows: ops.attend(rows, rows[:1], rows[:1], 1),
        lambda rows: ops.softmax_pool(rows[:, :60], rows),
    ],
)
def test_attention_with_mismatched_shapes_raises_value_error(call):
    with pytest.raises(ValueError, match="must have shape"):
        call(torch.rand(2, 64, 64))
