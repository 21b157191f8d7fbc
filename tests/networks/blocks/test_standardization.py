import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from pointmend.networks.blocks.standardization import standardize


@given(
    group_count=st.integers(1, 3),
    row_count=st.integers(2, 70) | st.just(601),
    width=st.integers(1, 9),
    channels_last=st.booleans(),
    apply_relu=st.booleans(),
)
def test_standardize_matches_formula(group_count, row_count, width, channels_last, apply_relu):
    rows = torch.randn(group_count, row_count, width).double()
    rows = (rows if channels_last else rows.mT.contiguous().mT).requires_grad_()
    scale = torch.randn(group_count, width).double().requires_grad_()
    shift = torch.randn(group_count, width).double().requires_grad_()

    result = standardize(rows, scale, shift, -1, group_count, apply_relu=apply_relu)

    variance, mean = torch.var_mean(rows, 1, correction=0, keepdim=True)
    expected = (rows - mean) / (variance + 1e-5).sqrt() * scale[:, None] + shift[:, None]
    expected = expected.relu() if apply_relu else expected
    assert_close(result.output, expected)
    assert_close(result.mean, mean[:, 0])
    assert_close(result.variance, variance[:, 0])
    grad_output = torch.randn_like(rows)
    assert_close(
        torch.autograd.grad(result.output, (rows, scale, shift), grad_output),
        torch.autograd.grad(expected, (rows, scale, shift), grad_output),
    )


@pytest.mark.parametrize("checkpointed", [False, True])
def test_apply_layer_frees_output_and_recomputes_it_for_backward(checkpointed):
    rows = torch.randn(2, 40, 6, requires_grad=True)
    layer = nn.Linear(3, 4)
    storages = []

    def project_last_channels(normalized):
        storages.append(StorageWeakRef(normalized.untyped_storage()))
        return layer(normalized.flatten(0, 1)[:, 3:])  # a view with an offset

    def run_block(rows):
        return standardize(rows, None, None, -1, apply_relu=True).apply_layer(project_last_channels)

    actual = checkpoint(run_block, rows, use_reentrant=False) if checkpointed else run_block(rows)

    assert storages[0].expired()
    expected = project_last_channels(standardize(rows, None, None, -1).output.relu())
    assert_close(
        torch.autograd.grad(actual.square().sum(), (rows, layer.weight)),
        torch.autograd.grad(expected.square().sum(), (rows, layer.weight)),
    )
