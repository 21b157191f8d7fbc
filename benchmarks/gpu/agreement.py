"""A model's values and gradients on a device, compared with those on the CPU.

The reference is the CPU in float64. A network that selects points by their rank can amplify any
rounding, so the limit for a device also depends on the CPU's own error in the same precision.
"""

import copy
from typing import NamedTuple

import torch
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks.gpu.setup import build_experiment
from pointmend import ops
from pointmend.training.step import compute_loss_terms
from pointmend.utils.precision import set_tf32, supports_bfloat16

# Errors up to these pass in any case. The points' error is a Chamfer distance.
ERROR_FLOORS = {
    "float32": {"points": 1e-3, "loss": 1e-3, "gradient": 2e-2},
    "amp": {"points": 5e-3, "loss": 2e-2, "gradient": 1e-1},
}
CPU_ERROR_FACTOR = 3
WARMUP_STEP_COUNT = 10
MAX_ERROR = 0.9  # a gradient of zeros has an error of 1
FLOAT16_LOSS_SCALE = 1024  # a power of two, so it changes no other precision's result


class Outputs(NamedTuple):
    """The predicted points, ``(B, M, 3)``, the loss, ``()``, and all gradients as one vector."""

    points: Tensor
    loss: Tensor
    gradient: Tensor


class CpuRandomNumbers(TorchDispatchMode):
    """Draws every random number on the CPU in float32, so all devices and dtypes get the same."""

    def __init__(self):
        super().__init__()
        self._draw_count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        # Attention has the tag for its optional dropout, and must stay on the device.
        if torch.Tag.nondeterministic_seeded not in operator.tags or "attention" in str(operator):
            return operator(*args, **kwargs)
        outputs = args[0] if operator._schema.is_mutable else operator(*args, **kwargs)
        return self._redraw(operator, args, kwargs, outputs)

    def _redraw(self, operator, args, kwargs, outputs):
        """Overwrite ``outputs`` with the result of the same call on the CPU."""
        cpu_args, cpu_kwargs = tree_map_only(Tensor, _to_cpu_float32, (args, dict(kwargs)))
        if "device" in cpu_kwargs:
            cpu_kwargs["device"] = torch.device("cpu")
        if getattr(cpu_kwargs.get("dtype"), "is_floating_point", False):
            cpu_kwargs["dtype"] = torch.float32
        self._draw_count += 1
        torch.default_generator.manual_seed(self._draw_count)
        results = operator(*cpu_args, **cpu_kwargs)
        for output, result in zip(tree_leaves(outputs), tree_leaves(results), strict=True):
            output.copy_(result)
        return outputs


def _to_cpu_float32(tensor):
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    return tensor.to("cpu", dtype, copy=True)


@set_tf32(False)
def compute_outputs(module, batch, device, dtype=torch.float32, autocast_dtype=None):
    """Run a prediction and a training step's forward and backward pass on a copy of ``module``."""
    module = copy.deepcopy(module).to(device, dtype)
    batch = move_data_to_device(batch, device)
    batch = tree_map_only(Tensor, lambda t: t.to(dtype) if t.is_floating_point() else t, batch)
    with CpuRandomNumbers(), torch.autocast(device, autocast_dtype, autocast_dtype is not None):
        with torch.no_grad():
            points = module.network.eval().predict(batch.partial)
        torch.clear_autocast_cache()  # its casts of the weights have no gradient
        terms = compute_loss_terms(module.network.train(), module.loss, batch)
        loss = module.loss.weigh(*terms).total
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(loss * FLOAT16_LOSS_SCALE, parameters, materialize_grads=True)
    gradient = torch.cat([gradient.flatten() for gradient in gradients]) / FLOAT16_LOSS_SCALE
    return Outputs(*(value.detach().cpu().double() for value in (points, loss, gradient)))


def compute_errors(actual, expected):
    """Return the Chamfer distance of the points, and the relative errors of the rest."""
    gradient_error = (actual.gradient - expected.gradient).norm() / expected.gradient.norm()
    return {
        "points": ops.chamfer(actual.points, expected.points).max().item(),
        "loss": (actual.loss / expected.loss - 1).abs().item(),
        "gradient": gradient_error.item(),
    }


def train_briefly(module, batch):
    """Take a few steps. At initialization many scores nearly tie, so rounding decides ranks."""
    optimizer = torch.optim.Adam(module.parameters())
    for _ in range(WARMUP_STEP_COUNT):
        terms = compute_loss_terms(module.network.train(), module.loss, batch)
        module.loss.weigh(*terms).total.backward()
        optimizer.step()
        optimizer.zero_grad()


def check_agreement(model, device, overrides):
    """Yield one record for float32 and one for automatic mixed precision."""
    _, module, batch = build_experiment(model, [*overrides, "optim.batch_size=4"])
    train_briefly(module, batch)
    expected = compute_outputs(module, batch, "cpu", torch.float64)
    needs_float16 = device == "cuda" and not supports_bfloat16(device)
    amp_dtype = torch.float16 if needs_float16 else torch.bfloat16
    for precision, autocast_dtype in (("float32", None), ("amp", amp_dtype)):
        errors, cpu_errors = (
            compute_errors(
                compute_outputs(module, batch, name, autocast_dtype=autocast_dtype), expected
            )
            for name in (device, "cpu")
        )
        limits = {
            name: min(max(floor, CPU_ERROR_FACTOR * cpu_errors[name]), MAX_ERROR)
            for name, floor in ERROR_FLOORS[precision].items()
        }
        yield {
            "section": "agreement",
            "model": model,
            "precision": precision,
            "errors": errors,
            "cpu_errors": cpu_errors,
            "passed": all(errors[name] <= limit for name, limit in limits.items()),
        }
