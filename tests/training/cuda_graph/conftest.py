"""Fixtures that run a test with emulated graphs on the CPU, and with real ones on a GPU."""

import pytest

from tests.training.cuda_graph.emulation import emulate_cuda_graphs


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def accelerator(request, monkeypatch):
    """The Trainer's accelerator, on which ``cuda_graph=True`` works."""
    if request.param == "cpu":
        emulate_cuda_graphs(monkeypatch)
    return request.param


@pytest.fixture
def emulated_graphs(monkeypatch):
    """Makes ``cuda_graph=True`` work on the CPU."""
    emulate_cuda_graphs(monkeypatch)
