"""Selection of the backend that runs an operator.

The selection depends only on ``POINTMEND_BACKEND``, on ``use_cpu_backend`` and on the device. A
backend that fails raises its error, and no other backend takes over.
"""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from pointmend.errors import check_choice
from pointmend.ops.backends import reference

BACKEND_VARIABLE = "POINTMEND_BACKEND"
CPU_BACKENDS = ("numba", "scipy", "torch")
# Their inputs and outputs are small, so a copy to the CPU and back is cheap.
SEARCH_OPERATORS = (
    "knn",
    "nearest_both_ways",
    "ball_query",
    "farthest_point_sample",
    "solve_assignment",
)
TRITON_OPERATORS = (*SEARCH_OPERATORS, "neighbor_distances_backward")

_BACKEND_MODULES = {
    "numba": "pointmend.ops.backends.numba.operators",
    "scipy": "pointmend.ops.backends.scipy",
    "torch": "pointmend.ops.backends.reference",
    "triton": "pointmend.ops.backends.triton",
}
_MIN_TRITON_CAPABILITY = (7, 0)

_logger = logging.getLogger(__name__)
_default_cpu_backend = ContextVar("default_cpu_backend", default="numba")


@cache
def load_backend(name: str) -> Any:
    """Import a backend on first use. They are slow to import, and most programs need only one.

    Args:
        name: ``"numba"``, ``"scipy"``, ``"torch"`` or ``"triton"``.

    Returns:
        The module that has a function for each operator of the backend.
    """
    return import_module(_BACKEND_MODULES[name])


@contextmanager
def use_cpu_backend(name: str) -> Iterator[None]:
    """Select the CPU backend within a ``with`` block, unless ``POINTMEND_BACKEND`` names one.

    The selection applies to the calling thread, and does not affect the Triton kernels on CUDA.

    Args:
        name: ``"numba"``, ``"scipy"`` or ``"torch"``.
    """
    check_choice("name", name, CPU_BACKENDS)
    token = _default_cpu_backend.set(name)
    try:
        yield
    finally:
        _default_cpu_backend.reset(token)


@cache
def has_triton(device: torch.device) -> bool:
    """Check once whether Triton can run on a device, and log a warning if it cannot.

    Args:
        device: A CUDA device.

    Returns:
        Whether all of Triton's requirements are met.
    """
    capability = torch.cuda.get_device_capability(device)
    requirements = {
        "the triton package": find_spec("triton") is not None,
        "a C compiler": "CC" in os.environ or any(map(shutil.which, ("gcc", "clang"))),
        "compute capability 7.0": capability >= _MIN_TRITON_CAPABILITY,
    }
    missing = [name for name, is_met in requirements.items() if not is_met]
    if missing:
        _logger.warning(
            "Triton needs %s; searches run on a copy on the CPU, which is slower.",
            " and ".join(missing),
        )
    return not missing


def run_on_cpu(operator: str, *arguments: Any) -> Any:
    """Run an operator with the selected CPU backend.

    Args:
        operator: The name of a function of the backends.
        arguments: Its arguments, on the CPU.

    Returns:
        The operator's result.
    """
    backend = _read_backend_variable()
    if backend == "auto":
        backend = _default_cpu_backend.get()
    if backend == "numba":
        return _run_compiled("numba", operator, arguments, alternatives=("scipy",))
    # These two backends complement each other: each implements only some operators.
    if backend == "torch" and hasattr(reference, operator):
        return getattr(reference, operator)(*arguments)
    function = getattr(load_backend("scipy"), operator, None) or getattr(reference, operator)
    return function(*arguments)


def run_on_cuda(operator: str, *arguments: Any) -> Any:
    """Run an operator with its Triton kernel if there is one, and otherwise as on other devices.

    Args:
        operator: The name of an operator in ``ops.registry``.
        arguments: Its arguments. The first is a CUDA tensor.

    Returns:
        The operator's result, on the same device.
    """
    may_use_triton = operator in TRITON_OPERATORS and _read_backend_variable() == "auto"
    if may_use_triton and has_triton(arguments[0].device):
        return _run_compiled("triton", operator, arguments, alternatives=("torch", "numba"))
    return run_on_other_device(operator, *arguments)


def run_on_other_device(operator: str, *arguments: Any) -> Any:
    """Run a search on a CPU copy, and any other operator with the reference backend.

    Searches are copied because the reference sampling launches kernels for every sample.

    Args:
        operator: The name of an operator in ``ops.registry``.
        arguments: Its arguments. The first is a tensor.

    Returns:
        The operator's result, on the device of the first argument.
    """
    if operator not in SEARCH_OPERATORS or (
        _read_backend_variable() == "torch" and hasattr(reference, operator)
    ):
        return getattr(reference, operator)(*arguments)
    device = arguments[0].device
    cpu_arguments = [value.cpu() if isinstance(value, Tensor) else value for value in arguments]
    result = run_on_cpu(operator, *cpu_arguments)
    if isinstance(result, Tensor):
        return result.to(device)
    return tuple(tensor.to(device) for tensor in result)


def _read_backend_variable() -> str:
    """Read and validate ``POINTMEND_BACKEND``."""
    name = os.environ.get(BACKEND_VARIABLE) or "auto"
    check_choice(BACKEND_VARIABLE, name, ("auto", *CPU_BACKENDS))
    return name


def _run_compiled(
    backend: str, operator: str, arguments: tuple[Any, ...], alternatives: tuple[str, ...]
) -> Any:
    """Run an operator of a compiled backend. An error gets a note that names the alternatives."""
    try:
        return getattr(load_backend(backend), operator)(*arguments)
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        settings = " or ".join(f"{BACKEND_VARIABLE}={name}" for name in alternatives)
        error.add_note(
            f"The {backend} kernel {operator} failed. Set {settings} to select another backend."
        )
        raise
