"""The global random number generators of Python, NumPy and torch."""

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def get_generators(device: torch.device) -> list[torch.Generator]:
    """Return torch's global generators for the CPU and for a device.

    Args:
        device: Any device.

    Returns:
        The CPU's generator, followed by that of a CUDA device.
    """
    if device.type == "cuda":
        return [torch.default_generator, torch.cuda.default_generators[device.index]]
    return [torch.default_generator]


@contextmanager
def preserve_rng_state(device: torch.device) -> Iterator[None]:
    """Restore the global random number generators on exit.

    Args:
        device: Its generator is restored, besides those of Python, NumPy and torch's CPU.
    """
    torch_states = {generator: generator.get_state() for generator in get_generators(device)}
    numpy_state = np.random.get_state()  # noqa: NPY002
    python_state = random.getstate()
    try:
        yield
    finally:
        for generator, state in torch_states.items():
            generator.set_state(state)
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


def seed_rngs(device: torch.device, seed: int) -> None:
    """Seed the global random number generators.

    Args:
        device: Its generator is seeded, besides those of Python, NumPy and torch's CPU.
        seed: From 0 to ``2**32 - 1``.
    """
    for generator in get_generators(device):
        generator.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)


def serialize_rng_state(device: torch.device) -> bytes:
    """Return the state of all global generators.

    Args:
        device: Its generator is included.

    Returns:
        The state, for comparison.
    """
    return _serialize_generators(get_generators(device))


def serialize_host_rng_state(device: torch.device) -> bytes:
    """Return the state of the global generators that a device does not draw from.

    Args:
        device: The device whose generator is left out.

    Returns:
        The state of Python's, NumPy's and torch's other generator, for comparison.
    """
    return _serialize_generators(get_generators(device)[:-1])


def _serialize_generators(generators: list[torch.Generator]) -> bytes:
    """Return the state of ``generators``, and of Python's and NumPy's global generators."""
    torch_states = [generator.get_state().numpy() for generator in generators]
    return pickle.dumps((torch_states, np.random.get_state(), random.getstate()))  # noqa: NPY002
