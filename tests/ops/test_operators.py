"""The rules that all search operators share, on every backend."""

import pytest
import torch
from torch.testing import assert_close

from pointmend import ops
from tests.ops.helpers import compute_gradients

pytestmark = pytest.mark.usefixtures("each_backend")


def run_all_searches(a, b):
    return [
        *ops.nearest(a, b),
        *ops.knn(a, b, 3),
        ops.ball_query(a, b, 0.3, 4),
        ops.farthest_point_sample(a, 9),
        ops.chamfer(a, b),
    ]


def test_searches_on_padded_batch_match_unpadded_clouds(clouds):
    lengths = (torch.tensor([50, 11]), torch.tensor([2, 37]))
    a, b = (cloud.detach().clone() for cloud in clouds)
    a[1, 11:] = torch.nan
    b[0, 2:] = torch.nan
    a.requires_grad_()
    b.requires_grad_()
    features = torch.randn(2, 37, 5)

    chamfer = ops.chamfer(a, b, "l1", *lengths)
    distances, indices = ops.knn(a, b, 2, *lengths)
    ball_indices = ops.ball_query(a, b, 0.4, 3, *lengths)
    interpolated = ops.three_interpolate(a, b, features, *lengths)
    samples = ops.farthest_point_sample(a, 20, lengths[0])

    for i, (n, m) in enumerate(zip(*lengths, strict=True)):
        unpadded = (a[i : i + 1, :n], b[i : i + 1, :m])
        expected_chamfer = ops.chamfer(*unpadded)[0]
        assert_close(chamfer[i], expected_chamfer)
        assert_close(
            torch.autograd.grad(chamfer[i], (a, b), retain_graph=True),
            torch.autograd.grad(expected_chamfer, (a, b)),
        )
        assert_close((distances[i : i + 1, :n], indices[i : i + 1, :n]), ops.knn(*unpadded, 2))
        assert_close(ball_indices[i, :n], ops.ball_query(*unpadded, 0.4, 3)[0])
        expected_features = ops.three_interpolate(*unpadded, features[i : i + 1, :m])
        assert_close(interpolated[i, :n], expected_features[0])
        assert_close(samples[i], ops.farthest_point_sample(unpadded[0], 20)[0])
    for result in (distances, indices, ball_indices, interpolated):
        assert not result[1, 11:].any()


def test_searches_on_non_contiguous_input_match_contiguous_copy():
    a = torch.rand(2, 3, 40).mT
    b = torch.rand(2, 60, 5)[:, ::2, 1:4]
    assert_close(run_all_searches(a, b), run_all_searches(a.contiguous(), b.contiguous()))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_searches_on_half_precision_input_compute_in_float32(clouds, dtype):
    a, b = (cloud.detach().to(dtype).requires_grad_() for cloud in clouds)
    assert_close(run_all_searches(a, b), run_all_searches(a.float(), b.float()), atol=0, rtol=0)
    gradients = compute_gradients(ops.chamfer(a, b), a, b)
    assert [gradient.dtype for gradient in gradients] == [dtype, dtype]


def test_searches_under_autocast_return_identical_results(clouds):
    with torch.autocast("cpu", torch.bfloat16):
        actual = run_all_searches(*clouds)
    assert_close(actual, run_all_searches(*clouds), atol=0, rtol=0)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_searches_on_non_finite_points_keep_indices_in_range_and_propagate(value):
    a, b = torch.rand(2, 3, 40, 3)
    a[0, 0, 1] = b[0, 7, 1] = a[1] = b[1] = value
    for result in run_all_searches(a, b):
        assert result.is_floating_point() or (result.min() >= 0 and result.max() < 40)
    assert ops.chamfer(a, b).isfinite().tolist() == [False, False, True]


def test_searches_on_empty_batch_return_empty_results():
    results = run_all_searches(torch.rand(0, 9, 3), torch.rand(0, 9, 3))
    assert all(len(result) == 0 for result in results)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: ops.knn(a, a, 6), "between 1 and the 5 points"),
        (lambda a: ops.nearest(a[0], a), r"query must have shape \(B, N, 3\)"),
        (lambda a: ops.nearest(a, a[:, :0]), "N >= 1"),
        (lambda a: ops.chamfer(a, a[:1]), "share a batch size"),
        (lambda a: ops.chamfer(a, a, "l3"), "'l1' or 'l2'"),
        (lambda a: ops.chamfer(a, a, "l1", torch.tensor([5, 0])), "between 1 and 5"),
        (lambda a: ops.farthest_point_sample(a, 2, torch.tensor([5, 6])), "between 1 and 5"),
        (lambda a: ops.farthest_point_sample(a, 2, torch.tensor([5])), r"shape \(2,\)"),
        (lambda a: ops.farthest_point_sample(a, 0), "positive"),
        (lambda a: ops.ball_query(a, a, 0.0, 2), "positive"),
        (lambda a: ops.three_interpolate(a, a, a[:, :4]), "features must have shape"),
    ],
)
def test_operator_with_invalid_argument_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.rand(2, 5, 3))


@pytest.mark.slow
def test_operators_compile_without_graph_break(clouds):
    def compute_loss(a, b):
        return (
            sum(result.sum() for result in run_all_searches(a, b))
            + ops.max_pooled_linear(a, b[0]).sum()
            + ops.knn(a, a, 2)[0].sum()
        )

    actual = torch.compile(compute_loss, fullgraph=True, backend="aot_eager")(*clouds)
    expected = compute_loss(*clouds)
    assert_close(actual, expected)
    assert_close(compute_gradients(actual, *clouds), compute_gradients(expected, *clouds))
