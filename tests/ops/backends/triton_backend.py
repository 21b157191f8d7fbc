"""Runs the Triton kernels on CPU tensors: on a GPU if there is one, else in the interpreter."""

from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

from pointmend.ops.backends import reference


def _run_on_device(function, *arguments):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    arguments = tree_map_only(torch.Tensor, lambda tensor: tensor.detach().to(device), arguments)
    with np.errstate(invalid="ignore", over="ignore"):  # the interpreter computes in NumPy
        result = function(*arguments)
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, result)


@cache
def _skip_repeated_patching():
    """Triton's interpreter patches its language at each launch, and again at each nested call.
    Only a function's first call needs that, and the others take half of the time."""
    from triton.runtime.interpreter import InterpretedFunction

    patch_and_call = InterpretedFunction.__call__

    def call_function(self, *arguments, **options):
        function = self.rewritten_fn.get(self.fn) or partial(patch_and_call, self)
        return function(*arguments, **options)

    InterpretedFunction.__call__ = call_function


def load_triton_backend():
    pytest.importorskip("triton")
    _skip_repeated_patching()
    from pointmend.ops.backends import triton

    kernels = {name: partial(_run_on_device, getattr(triton, name)) for name in triton.__all__}
    return SimpleNamespace(**vars(reference) | kernels)
