"""Brute-force references and comparisons for the operator tests."""

import torch
from torch.testing import assert_close


def compute_pairwise_distances(a, b):
    """Compute all Euclidean distances, ``(B, N, M)``, in float64."""
    return (a.double()[:, :, None] - b.double()[:, None]).norm(dim=-1)


def compute_gradients(output, *inputs):
    """Differentiate a sum of ``output`` that gives each element a different weight."""
    weights = torch.linspace(1, 2, output.numel()).view_as(output)
    return torch.autograd.grad((output * weights).sum(), inputs)


def assert_matches_float64(function, reference_function, *inputs):
    """Compare the output and the gradients in float32 with those of a reference in float64."""
    results = []
    for run, dtype in ((function, torch.float32), (reference_function, torch.float64)):
        leaves = [tensor.to(dtype).detach().requires_grad_() for tensor in inputs]
        output = run(*leaves)
        grad_output = torch.arange(output.numel(), dtype=dtype).view(output.shape).sin()
        results.append([output, *torch.autograd.grad(output, leaves, grad_output)])
    for actual, expected in zip(*results, strict=True):
        tolerance = 2e-5 * expected.abs().max().item() + 1e-5
        assert_close(actual.double(), expected, rtol=0, atol=tolerance)


def assert_same_neighbors(actual, expected):
    """Compare two pairs of distances and indices. The indices must be identical."""
    distances, indices = actual
    expected_distances, expected_indices = expected
    assert torch.equal(indices, expected_indices)
    is_in_range = expected_distances.isfinite() & (expected_distances < 1e17)
    assert_close(distances[is_in_range], expected_distances[is_in_range])
    assert not distances[~expected_distances.isfinite()].isfinite().any()
