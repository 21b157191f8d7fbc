"""TF32 is off in every path that scores or completes. The flags also exist without a GPU."""

import numpy as np
import pytest
import torch

from pointmend.inference import Completer
from pointmend.metrics import CompletionScores
from pointmend.networks import SolidMendNet
from pointmend.utils.precision import set_tf32

CUDNN = torch.backends.cudnn
MATMUL = torch.backends.cuda.matmul
USER_SETTINGS = {
    "defaults": lambda: None,
    "high": lambda: torch.set_float32_matmul_precision("high"),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "allow_tf32": lambda: setattr(CUDNN, "allow_tf32", False),
    "matmul.fp32_precision": lambda: setattr(MATMUL, "fp32_precision", "tf32"),
    "conv.fp32_precision": lambda: setattr(CUDNN.conv, "fp32_precision", "ieee"),
}


def read_flags():
    """Return whether each of torch's flags allows TF32, or None where reading it raises."""
    flags = [operator.fp32_precision == "tf32" for operator in (MATMUL, CUDNN.conv)]
    for backend in (MATMUL, CUDNN):
        try:
            flags.append(backend.allow_tf32)
        except RuntimeError:
            flags.append(None)
    return tuple(flags)


@pytest.fixture
def observed_flags():
    """Enable TF32, and collect the flags that each layer's forward pass sees."""
    flags = set()
    register_hook = torch.nn.modules.module.register_module_forward_pre_hook
    with set_tf32(True), register_hook(lambda *_: flags.add(read_flags())):
        yield flags
        assert read_flags() == (True,) * 4


@pytest.mark.parametrize("enabled", [False, True])
@pytest.mark.parametrize("setting", USER_SETTINGS)
def test_set_tf32_after_any_user_setting_applies_and_restores(setting, enabled):
    with set_tf32(True):  # restores the process for other tests
        torch.set_float32_matmul_precision("highest")
        USER_SETTINGS[setting]()
        expected = read_flags()
        with set_tf32(enabled):
            assert read_flags() == (enabled,) * 4
        assert read_flags() == expected


@pytest.mark.slow
@pytest.mark.parametrize("keep_scan", [False, True])
def test_complete_with_tf32_enabled_disables_it_in_every_layer(observed_flags, keep_scan):
    network = SolidMendNet(128, 256, 64, 32, known_tokens=8, missing_tokens=8, width=32, rounds=[1])
    scan = np.random.default_rng(0).normal(size=(200, 3))
    Completer(network).complete(scan, keep_scan=keep_scan)
    assert observed_flags == {(False,) * 4}


@pytest.mark.slow
def test_fpd_with_tf32_enabled_disables_it_for_features(observed_flags):
    layer = torch.nn.Linear(3, 2)
    scores = CompletionScores(features=lambda clouds: layer(clouds).mean(1))
    scores.update(*torch.rand(2, 2, 16, 3))
    assert observed_flags == {(False,) * 4}
