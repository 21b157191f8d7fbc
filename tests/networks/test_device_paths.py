"""The accelerator paths of every model, run on a CPU, equal its CPU paths and suit a CUDA graph."""

import copy

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from pointmend.networks.blocks import chunking
from pointmend.ops import device_paths
from pointmend.training.step import compute_loss_terms
from tests.helpers import TRAINABLE_MODELS, build_minimal_module
from tests.networks.compilation import make_training_batch
from tests.networks.helpers import (
    VARIANTS,
    build_minimal_network,
    compute_flat_outputs,
    list_float_buffers,
    sample_padded_scans,
)

pytestmark = pytest.mark.slow

SEARCH_OPERATORS = {"knn", "nearest_both_ways", "ball_query", "farthest_point_sample"}
# Parts of the names of torch's operators that may synchronize on CUDA, and that no tag marks.
SYNCHRONIZING_NAMES = ("embedding_bag", "multinomial", "linalg_solve", "linalg_lu", "cumprod")


class OperatorRecorder(TorchDispatchMode):
    """Collects the operators that are called."""

    def __init__(self):
        super().__init__()
        self.operators = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.operators.add(func)
        return func(*args, **(kwargs or {}))

    def get_names(self, namespace):
        operators = [operator for operator in self.operators if operator.namespace == namespace]
        return {operator.overloadpacket.__name__ for operator in operators}


def compute_results(network, scans):
    """Return the outputs, gradients and buffers of a training step, and then a prediction."""
    outputs = compute_flat_outputs(network, scans)
    outputs.sin().mean().backward()
    gradients = {name: parameter.grad for name, parameter in network.named_parameters()}
    with torch.no_grad():
        predictions = compute_flat_outputs(network.eval(), scans)
    return outputs, gradients, list_float_buffers(network), predictions


@pytest.mark.parametrize("variant", [*VARIANTS, "classifier"])
def test_accelerator_paths_match_cpu_paths(variant, monkeypatch):
    network = build_minimal_network(variant)
    scans = sample_padded_scans()
    expected = compute_results(copy.deepcopy(network), scans)

    monkeypatch.setattr(device_paths, "CPU_PATHS_ENABLED", False)

    assert_close(compute_results(network, scans), expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("model", TRAINABLE_MODELS)
def test_accelerator_paths_use_no_cpu_kernel_chunk_or_host_tensor(model, monkeypatch):
    module = build_minimal_module(model)
    batch = make_training_batch(module)
    monkeypatch.setattr(device_paths, "CPU_PATHS_ENABLED", False)
    monkeypatch.setattr(chunking, "CHUNK_ELEMENTS", None)  # chunking would raise

    # A tensor that is created without a device has no data here, so using it raises.
    with OperatorRecorder() as recorder, torch.device("meta"):
        terms, _ = compute_loss_terms(module.network, module.loss, batch)
        sum(terms.values()).backward()

    assert recorder.get_names("pointmend") <= SEARCH_OPERATORS
    names = recorder.get_names("aten")
    assert not [name for name in names if any(part in name for part in SYNCHRONIZING_NAMES)]
