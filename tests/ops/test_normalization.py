"""The steps of normalization against autograd."""

import pytest
import torch
from torch.testing import assert_close

from pointmend.ops.normalization import (
    compute_channel_moments,
    compute_normalization_gradients,
    scale_channels,
)


@pytest.mark.parametrize("apply_relu", [False, True])
def test_normalization_steps_match_autograd_and_preserve_inputs(apply_relu):
    rows, grad_output = torch.randn(2, 3, 20, 5, dtype=torch.float64)
    scale, shift = torch.randn(2, 3, 5, dtype=torch.float64)
    original_grad_output = grad_output.clone()
    leaves = [tensor.clone().requires_grad_() for tensor in (rows, scale, shift)]
    variance, mean = torch.var_mean(leaves[0], 1, correction=0, keepdim=True)
    expected = (leaves[0] - mean) * variance.rsqrt() * leaves[1][:, None] + leaves[2][:, None]
    expected = expected.relu() if apply_relu else expected

    mean, variance = compute_channel_moments(rows)
    gain = scale * variance.rsqrt()
    offset = shift - mean * gain
    gradients = compute_normalization_gradients(
        grad_output, rows, mean, variance.rsqrt(), gain, offset, apply_relu
    )

    assert_close(scale_channels(rows, gain, offset, apply_relu), expected)
    assert_close(gradients, torch.autograd.grad(expected, leaves, grad_output))
    assert torch.equal(rows, leaves[0])
    assert torch.equal(grad_output, original_grad_output)
