"""Backend selection. The CUDA paths are tested with CPU tensors and a mocked device."""

from functools import cache

import pytest
import torch
from torch.testing import assert_close

from pointmend import ops
from pointmend.errors import InputError
from pointmend.geometry.retrieval import ChamferIndex
from pointmend.ops import dispatch
from pointmend.ops.backends import reference

pytestmark = pytest.mark.slow

KNN_ARGUMENTS = (torch.rand(2, 9, 3), torch.rand(2, 7, 3), None, None, 2)


class BackendLoaderSpy:
    """Records the backends that are requested, and raises the error that is set for one."""

    def __init__(self, load_backend):
        self.load_backend = load_backend
        self.requests = []
        self.errors = {}

    def __call__(self, name):
        self.requests.append(name)
        if name in self.errors:
            raise self.errors[name]
        return self.load_backend(name)


@pytest.fixture
def loader(monkeypatch):
    """A spy on ``load_backend``, on a machine that meets Triton's requirements."""
    spy = BackendLoaderSpy(dispatch.load_backend)
    monkeypatch.setattr(dispatch, "load_backend", spy)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(dispatch, "find_spec", lambda name: name)
    monkeypatch.setattr(dispatch, "has_triton", cache(dispatch.has_triton.__wrapped__))
    monkeypatch.setenv("CC", "cc")
    monkeypatch.delenv("POINTMEND_BACKEND", raising=False)
    return spy


def assert_knn_is_correct(run_operator):
    assert_close(run_operator("knn", *KNN_ARGUMENTS), reference.knn(*KNN_ARGUMENTS))


@pytest.mark.parametrize("error_class", [ImportError, RuntimeError, ValueError])
@pytest.mark.parametrize(
    ("run_operator", "backend", "alternative"),
    [(dispatch.run_on_cpu, "numba", "scipy"), (dispatch.run_on_cuda, "triton", "torch")],
)
def test_failing_backend_raises_every_time_and_names_alternative(
    loader, error_class, run_operator, backend, alternative
):
    for _ in range(2):
        loader.errors[backend] = error_class("no kernel")
        with pytest.raises(error_class, match=f"POINTMEND_BACKEND={alternative}"):
            run_operator("knn", *KNN_ARGUMENTS)
    assert loader.requests == [backend, backend]


def test_run_on_cuda_out_of_memory_raises_without_note(loader):
    loader.errors["triton"] = torch.OutOfMemoryError()
    with pytest.raises(torch.OutOfMemoryError) as raised:
        dispatch.run_on_cuda("knn", *KNN_ARGUMENTS)
    assert not hasattr(raised.value, "__notes__")


def test_run_on_cpu_after_invalid_lengths_keeps_backend(loader):
    with pytest.raises(ValueError, match="lengths must"):
        dispatch.run_on_cpu("farthest_point_sample", torch.rand(2, 9, 3), torch.tensor([99, 1]), 2)
    assert_knn_is_correct(dispatch.run_on_cpu)
    assert loader.requests == ["numba", "numba"]


@pytest.mark.parametrize("requirement", ["triton package", "C compiler", "compute capability"])
def test_run_on_cuda_without_triton_uses_cpu_and_warns_once(
    loader, monkeypatch, caplog, requirement
):
    if requirement == "triton package":
        monkeypatch.setattr(dispatch, "find_spec", lambda name: None)
    elif requirement == "C compiler":
        monkeypatch.delenv("CC")
        monkeypatch.setenv("PATH", "")
    else:
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (6, 1))
    for _ in range(2):
        assert_knn_is_correct(dispatch.run_on_cuda)
    assert loader.requests == ["numba", "numba"]
    (message,) = (text for text in caplog.messages if "Compiling" not in text)
    assert requirement in message


@pytest.mark.parametrize(
    ("value", "expected"), [("numba", ["numba"]), ("scipy", ["scipy"]), ("torch", [])]
)
def test_backend_variable_applies_to_every_device(loader, monkeypatch, value, expected):
    monkeypatch.setenv("POINTMEND_BACKEND", value)
    for run_operator in (dispatch.run_on_cpu, dispatch.run_on_cuda, dispatch.run_on_other_device):
        assert_knn_is_correct(run_operator)
    assert loader.requests == expected * 3


def test_backend_variable_with_unknown_value_raises_input_error(monkeypatch):
    monkeypatch.setenv("POINTMEND_BACKEND", "cuda")
    with pytest.raises(InputError, match="POINTMEND_BACKEND must be"):
        ops.chamfer(*KNN_ARGUMENTS[:2])


def test_use_cpu_backend_applies_within_block_only(loader):
    with dispatch.use_cpu_backend("scipy"):
        assert_knn_is_correct(dispatch.run_on_cpu)
    assert_knn_is_correct(dispatch.run_on_cpu)
    assert loader.requests == ["scipy", "numba"]


def test_use_cpu_backend_keeps_triton_and_yields_to_backend_variable(loader, monkeypatch):
    loader.errors["triton"] = RuntimeError("selected")
    with dispatch.use_cpu_backend("scipy"):
        with pytest.raises(RuntimeError, match="selected"):
            dispatch.run_on_cuda("knn", *KNN_ARGUMENTS)
        monkeypatch.setenv("POINTMEND_BACKEND", "numba")
        assert_knn_is_correct(dispatch.run_on_cpu)
    assert loader.requests == ["triton", "numba"]


@pytest.mark.parametrize("backend", ["scipy", "torch"])
def test_chamfer_index_without_numba_matches_numba(loader, backend):
    clouds = [torch.rand(5 + 3 * index, 3) * (1 + index % 3) for index in range(21)]

    def query_index():
        index = ChamferIndex(clouds[:18], 1)
        return index.compute_lower_bounds(clouds[18:]), index.nearest(clouds[18:])

    expected = query_index()
    assert set(loader.requests) == {"numba"}
    loader.errors["numba"] = RuntimeError("no LLVM")
    with dispatch.use_cpu_backend(backend):
        assert_close(query_index(), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("backend", ["scipy", "torch"])
def test_emd_without_numba_matches_numba(loader, backend):
    a, b = torch.rand(2, 2, 60, 3)
    expected = ops.emd(a, b)
    loader.errors["numba"] = RuntimeError("no LLVM")
    with dispatch.use_cpu_backend(backend):
        assert_close(ops.emd(a, b), expected, rtol=0.01, atol=0)
