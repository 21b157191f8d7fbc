import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from pointmend.networks.blocks import instance_norm as instance_norm_module
from pointmend.networks.blocks.instance_norm import instance_norm


@pytest.mark.parametrize(
    ("can_standardize", "is_compiling"),
    [
        pytest.param(True, False, id="cpu"),
        pytest.param(True, True, id="compiled"),
        pytest.param(False, False, id="16_bit_cpu"),
        pytest.param(False, True, id="other_devices"),
    ],
)
def test_instance_norm_on_each_path_matches_torch(monkeypatch, can_standardize, is_compiling):
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: is_compiling)
    monkeypatch.setattr(instance_norm_module, "can_standardize", lambda _: can_standardize)
    volume = torch.randn(2, 5, 4, 4, 4)
    style = torch.randn(2, 10)
    scale, shift = style[..., None, None, None].chunk(2, dim=1)

    expected = functional.instance_norm(volume)

    assert_close(instance_norm(volume), expected)
    assert_close(instance_norm(volume, style, apply_relu=True), (expected * scale + shift).relu())
