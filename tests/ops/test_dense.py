"""Dense layers against torch in float64. The oneDNN path is forced, so it runs on any CPU."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from pointmend import ops
from pointmend.ops import dense
from tests.ops.helpers import assert_matches_float64


@pytest.fixture(autouse=True)
def force_onednn(monkeypatch):
    monkeypatch.setattr(dense, "USE_ONEDNN", True)
    monkeypatch.setattr(dense, "ONEDNN_MIN_MACS", 0)


@pytest.mark.slow
@pytest.mark.usefixtures("each_thread_count")
@given(
    st.sampled_from([32, 33, 66, 130, 390]),
    st.sampled_from([3, 32, 64, 130, 192]),
    st.sampled_from([5, 64, 70, 192]),
    st.booleans(),
    st.integers(0, 1),
)
def test_linear_matches_float64(row_count, in_features, out_features, relu, skipped_columns):
    width = in_features + skipped_columns  # skipping a column makes the inputs non-contiguous
    shapes = [(2, row_count, width), (out_features, width), (out_features,)]
    # Multiples of 1/8 are exact, so no rounding can change the sign at the ReLU.
    inputs = [(8 * torch.randn(shape)).round() / 8 for shape in shapes]

    def run_operator(rows, weight, bias):
        return ops.linear(rows[..., skipped_columns:], weight[:, skipped_columns:], bias, relu)

    def run_reference(rows, weight, bias):
        output = functional.linear(rows[..., skipped_columns:], weight[:, skipped_columns:], bias)
        return output.relu() if relu else output

    assert_matches_float64(run_operator, run_reference, *inputs)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.usefixtures("each_thread_count")
@pytest.mark.parametrize("row_count", [64, 77])
def test_linear_runs_in_onednn_and_returns_contiguous_rows(row_count):
    with torch.autograd.profiler.profile() as profile:
        output = ops.linear(torch.rand(row_count, 32), torch.rand(64, 32))
    assert "aten::mkldnn_convolution" in {event.name for event in profile.function_events}
    assert output.is_contiguous()


def test_linear_is_counted_as_matrix_multiplication():
    with FlopCounterMode(display=False) as counter:
        ops.linear(torch.rand(2, 48, 32), torch.rand(64, 32))
    assert counter.get_total_flops() == 2 * 96 * 32 * 64


def test_linear_has_second_derivative():
    def make_gradient_function(layer):
        def compute_gradient(rows, weight):
            return torch.autograd.grad(layer(rows, weight).sin().sum(), rows, create_graph=True)[0]

        return compute_gradient

    assert_matches_float64(
        make_gradient_function(ops.linear),
        make_gradient_function(functional.linear),
        *torch.randn(2, 64, 64) / 8,
    )


@pytest.mark.slow
def test_linear_compiles_without_graph_break():
    inputs = (torch.randn(2, 35, 8), torch.randn(64, 8), torch.randn(64), True)
    compiled = torch.compile(ops.linear, fullgraph=True, backend="aot_eager")
    assert_close(compiled(*inputs), ops.linear(*inputs))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_linear_propagates_non_finite_value_to_its_cloud_only(value):
    rows = torch.rand(2, 64, 64)
    rows[1, 5, 7] = value
    output = ops.linear(rows, torch.rand(64, 64), relu=True)
    assert output.isfinite().flatten(1).all(1).tolist() == [True, False]


def test_linear_with_mismatched_shapes_raises():
    with pytest.raises(RuntimeError):
        ops.linear(torch.rand(2, 64, 64), torch.rand(64, 60))


@pytest.mark.parametrize("row_count", [2, 130, 9001])
@pytest.mark.parametrize("channels", [3, 64, 128])
def test_compute_moments_matches_float64(row_count, channels):
    assert_matches_float64(
        lambda rows: torch.vstack(dense.compute_moments(rows)),
        lambda rows: torch.vstack([rows.mean(0), rows.T.cov(correction=0)]),
        torch.randn(row_count, channels) + 3 * torch.randn(channels),
    )
