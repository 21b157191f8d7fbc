"""Fixtures for the operator tests."""

import pytest
import torch

from pointmend.ops import dispatch
from tests.ops.backends.triton_backend import load_triton_backend

COMPILED_BACKENDS = [pytest.param(name, marks=pytest.mark.slow) for name in ("numba", "triton")]


@pytest.fixture(params=["scipy", "torch", *COMPILED_BACKENDS])
def each_backend(request, monkeypatch):
    """Run the test once on each backend. For Triton, its kernels replace those of numba."""
    if request.param == "triton":
        backend = load_triton_backend()
        monkeypatch.setattr(dispatch, "load_backend", lambda _name: backend)
    monkeypatch.setenv("POINTMEND_BACKEND", request.param.replace("triton", "numba"))


@pytest.fixture(params=[1, 3], ids=["one_thread", "three_threads"])
def each_thread_count(request):
    """Run the test once on one thread and once on several."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(thread_count)


@pytest.fixture
def clouds():
    """Two batches of different sizes that require gradients."""
    return torch.rand(2, 50, 3, requires_grad=True), torch.rand(2, 37, 3, requires_grad=True)
