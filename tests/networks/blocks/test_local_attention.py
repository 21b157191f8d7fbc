import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from pointmend.networks.blocks import LocalAttention
from pointmend.ops import device_paths
from tests.networks.helpers import compute_relative_error


@pytest.fixture
def attention_dtypes(monkeypatch):
    """The dtype of the queries of each call to ``scaled_dot_product_attention``."""
    dtypes = []
    attend = functional.scaled_dot_product_attention

    def record_dtype(query, *args, **kwargs):
        dtypes.append(query.dtype)
        return attend(query, *args, **kwargs)

    monkeypatch.setattr(functional, "scaled_dot_product_attention", record_dtype)
    return dtypes


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_local_attention_in_bfloat16_flash_attention_matches_float32(
    device, attention_dtypes, monkeypatch
):
    monkeypatch.setattr(device_paths, "CPU_PATHS_ENABLED", False)
    layer = LocalAttention(64).to(device)
    features = torch.randn(2, 128, 64, device=device)
    points = 0.3 + 0.2 * torch.rand(2, 128, 3, device=device)  # the position terms cancel most here
    grad_output = torch.randn_like(features)

    def compute_results(output):
        parameters = [layer.log_rate, layer.project.weight]
        return output - features, *torch.autograd.grad(output, parameters, grad_output)

    expected = compute_results(layer(features, points))
    with torch.autocast(device, torch.bfloat16), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        output = layer(features, points)
    errors = list(map(compute_relative_error, compute_results(output), expected))

    assert attention_dtypes == [torch.float32, torch.bfloat16]
    assert errors[0] < 0.01
    assert max(errors) < 0.1


@pytest.mark.parametrize(
    ("cpu_paths_enabled", "dtype"), [(True, torch.bfloat16), (False, torch.float16)]
)
def test_local_attention_on_cpu_or_under_float16_autocast_attends_in_float32(
    cpu_paths_enabled, dtype, attention_dtypes, monkeypatch
):
    monkeypatch.setattr(device_paths, "CPU_PATHS_ENABLED", cpu_paths_enabled)
    with torch.autocast("cpu", dtype):
        LocalAttention(32)(torch.randn(1, 8, 32), torch.rand(1, 8, 3))
    assert attention_dtypes == [torch.float32]
