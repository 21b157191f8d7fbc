"""Muon against its references, and the choice of an optimizer's kernel."""

from copy import deepcopy
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from pointmend.training.optimizers import Muon, build_optimizer, orthogonalize_matrices
from tests.helpers import build_module
from tests.training.cuda_graph.emulation import OperatorTrace


@pytest.mark.parametrize("shape", [(3, 32, 80), (1, 80, 32)])
def test_orthogonalize_matrices_keeps_singular_vectors_and_moves_singular_values_to_one(shape):
    matrices = torch.randn(shape) * 1e-6
    left_vectors, _, right_vectors = torch.linalg.svd(matrices, full_matrices=False)
    diagonal = left_vectors.mT @ orthogonalize_matrices(matrices) @ right_vectors.mT
    assert_close(diagonal, torch.eye(32).expand_as(diagonal), atol=0.35, rtol=0)


@pytest.mark.parametrize("row_scale", [1e-12, 1e-20, 1e-40])
def test_orthogonalize_matrices_zeroes_rows_whose_products_would_be_subnormal(row_scale):
    matrices = torch.randn(2, 32, 48)
    matrices[:, 24:] *= row_scale
    result = orthogonalize_matrices(matrices)
    assert not result[:, 24:].any()
    assert_close(result[:, :24], orthogonalize_matrices(matrices[:, :24]))


def test_muon_matches_torch_muon_for_matrices_and_adamw_for_vectors():
    layer = torch.nn.Linear(40, 32)
    reference = deepcopy(layer)
    initial_weight = layer.weight.detach().clone()
    optimizer = Muon(layer.parameters(), 0.01, weight_decay=0.1)
    reference_optimizers = [
        torch.optim.Muon([reference.weight], 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([reference.bias], 0.01, (0.9, 0.99), weight_decay=0),
    ]

    for _ in range(3):
        for name, parameter in layer.named_parameters():
            parameter.grad = torch.randn_like(parameter)
            reference.get_parameter(name).grad = parameter.grad
        optimizer.step()
        for reference_optimizer in reference_optimizers:
            reference_optimizer.step()
        optimizer.load_state_dict(deepcopy(optimizer.state_dict()))

    assert_close(layer.bias, reference.bias)
    # The tolerance covers torch's iteration in bfloat16.
    update_norm = (reference.weight - initial_weight).norm()
    assert (layer.weight - reference.weight).norm() < 0.05 * update_norm


@settings(max_examples=6)
@given(st.lists(st.tuples(st.integers(24, 40), st.integers(24, 40)), min_size=9, max_size=12))
def test_muon_with_any_shapes_matches_update_of_each_matrix_alone(shapes):
    matrices = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    expected = [matrix.detach().clone() for matrix in matrices]
    momenta = [torch.zeros_like(matrix) for matrix in matrices]
    optimizer = Muon(matrices, lr=0.1, momentum=0.9, weight_decay=0.2)

    for step in range(3):
        for index, matrix in enumerate(matrices):
            matrix.grad = None if index == step else torch.randn_like(matrix)
            if matrix.grad is not None:
                momenta[index] = 0.9 * momenta[index] + 0.1 * matrix.grad
                (update,) = orthogonalize_matrices((0.1 * matrix.grad + 0.9 * momenta[index])[None])
                scale = 0.2 * max(matrix.shape) ** 0.5
                expected[index] = expected[index] * (1 - 0.1 * 0.2) - 0.1 * scale * update
        optimizer.step()

    assert_close(matrices, expected)
    assert_close([optimizer.state[matrix]["momentum"] for matrix in matrices], momenta)


def test_muon_step_for_mend_solid_takes_at_most_150_operator_calls():
    parameters = list(build_module("mend_solid").to("meta").parameters())
    optimizer = Muon(parameters, weight_decay=0.04)
    for parameter in parameters:
        parameter.grad = torch.empty_like(parameter)
    optimizer.step()  # creates the state

    with OperatorTrace() as trace:
        optimizer.step()

    assert len(trace.calls) <= 150


def test_build_optimizer_without_fused_unscaling_keeps_fused_kernel():
    factory = partial(torch.optim.AdamW, fused=True)
    optimizer = build_optimizer(factory, [torch.zeros(3)], allow_fused_unscaling=False)

    assert optimizer.param_groups[0]["fused"]
    assert not getattr(optimizer, "_step_supports_amp_scaling", False)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_build_optimizer_fuses_adam_on_cuda_unless_factory_chooses_kernel(device):
    parameters = [torch.zeros(3, device=device)]
    default = build_optimizer(torch.optim.Adam, parameters)
    explicit = build_optimizer(partial(torch.optim.Adam, foreach=True), parameters)

    assert bool(default.param_groups[0]["fused"]) == (device == "cuda")
    assert not explicit.param_groups[0]["fused"]
