"""Comparison of a compiled training step with the eager one, for tests and a benchmark."""

import copy
import warnings
from typing import NamedTuple

import torch
from torch._inductor import config as inductor_config

from pointmend.data import as_batch
from pointmend.training.step import CompiledStep, EagerStep
from tests.helpers import perturb_parameters, sample_chair_clouds

TOLERANCE = 1e-2
# Inductor options for a CPU that keep its lowering and fusion, and shorten only the C++ build. The
# step runs slower.
QUICK_BUILD_OPTIONS = {
    "cpp_wrapper": True,  # one file for each graph; every file costs seconds for its headers
    "cpp.simdlen": 0,  # scalar loops
    "cpp.vec_isa_ok": True,  # skips the test builds that detect vector instructions
    "aot_inductor.debug_compile": True,  # -O0
}
_BATCH_SIZE = 4
_TARGET_POINT_COUNT = 256
# A tensor whose exact value is 0, such as the gradient of a bias before a norm, holds only rounding
# errors. So no error is relative to less than this fraction of the largest norm.
_MIN_RELATIVE_NORM = 1e-3


class StepErrors(NamedTuple):
    """The largest relative error of a tensor, in each group of a step's results."""

    terms: float
    gradients: float
    buffers: float


def make_training_batch(module, seed=0):
    """Return a batch with ragged targets and every extra that a built-in model reads."""
    input_points = module.network.input_points
    target = sample_chair_clouds(_BATCH_SIZE, max(input_points, _TARGET_POINT_COUNT), seed)
    entries = {
        "partial": target[:, :input_points].clone(),
        "complete": target,
        "complete_lengths": target.shape[1] - torch.arange(_BATCH_SIZE) - seed,
        "edges": target[:, :32].clone(),
        "queries": 1.1 * target[:, :32],
        "inside": torch.rand(_BATCH_SIZE, 32).round(),
        "viewpoint": torch.randn(_BATCH_SIZE, 1, 3),
        "support": torch.randn(_BATCH_SIZE, 2, 3),
    }
    return as_batch({name: value.to(module.device) for name, value in entries.items()})


def _run_step(step, network, loss, batch):
    """Return the loss terms, gradients and buffers of one step, each as a list of tensors."""
    torch.manual_seed(0)
    network.zero_grad()
    terms, default_weights = step.compute_terms(network, loss, batch, None, False)
    total, _ = loss.weigh(terms, default_weights, 0)
    total.backward()
    gradients = [
        torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        for parameter in network.parameters()
    ]
    return list(terms.values()), gradients, list(network.buffers())


@torch.no_grad()
def _compute_max_error(actual, expected):
    if not expected:
        return 0.0
    norms = torch.stack([tensor.double().norm() for tensor in expected])
    pairs = zip(actual, expected, strict=True)
    errors = torch.stack([(first.double() - second.double()).norm() for first, second in pairs])
    return (errors / norms.clamp_min(_MIN_RELATIVE_NORM * norms.max())).max().item()


def compare_compiled_step(module):
    """Run two batches as ``compile=true`` does, and return the errors relative to eager mode.

    A graph break or a second compilation raises an error.
    """
    eager_network = perturb_parameters(module.network)
    compiled_network = copy.deepcopy(eager_network)
    compiled_step = CompiledStep()
    errors = []
    for seed, stance in enumerate(["default", "fail_on_recompile"]):
        batch = make_training_batch(module, seed)
        expected = _run_step(EagerStep(), eager_network, module.loss, batch)
        with (
            inductor_config.patch(fallback_random=True),  # the random numbers of eager mode
            torch.compiler.set_stance(stance),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("error", "compile=true")
            actual = _run_step(compiled_step, compiled_network, module.loss, batch)
        errors.append(list(map(_compute_max_error, actual, expected)))
    return StepErrors(*torch.tensor(errors).amax(0).tolist())
