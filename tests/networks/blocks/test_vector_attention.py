import copy

import pytest
import torch

from pointmend.networks.blocks import VectorAttention, build_neighborhood, chunking
from tests.helpers import perturb_parameters, sample_chair_clouds
from tests.networks.helpers import compute_relative_error
from tests.reference.snowflake import apply_vector_attention

pytestmark = pytest.mark.slow


def apply_block(block, points, neighbor_count, query, key, value):
    return block(build_neighborhood(points, neighbor_count), query, key, value)


@pytest.mark.parametrize("training", [True, False])
def test_vector_attention_in_float32_chunks_matches_float64_reference(training, monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_ELEMENTS", 1 << 17)
    block = perturb_parameters(VectorAttention(64, child_count=2)).train(training)
    inputs = [sample_chair_clouds(2, 100), *torch.randn(3, 2, 100, 64)]

    def compute_output_and_gradient(apply_attention, dtype):
        layer = copy.deepcopy(block).to(dtype)
        leaves = [tensor.to(dtype).detach().requires_grad_() for tensor in inputs]
        points, query, key, value = leaves
        output = apply_attention(layer, points, 8, query, key, value)
        gradients = torch.autograd.grad(output.sin().sum(), [*leaves, *layer.parameters()])
        return output, torch.cat([gradient.flatten() for gradient in gradients])

    output, gradient = compute_output_and_gradient(apply_block, torch.float32)
    expected_output, expected_gradient = compute_output_and_gradient(
        apply_vector_attention, torch.float64
    )

    assert compute_relative_error(output, expected_output) < 1e-4
    assert compute_relative_error(gradient, expected_gradient) < 1e-4
