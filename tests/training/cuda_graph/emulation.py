"""CUDA graph semantics on the CPU, in place of ``CudaBackend``.

As on a GPU, a capture has no effect on existing tensors or on the random number generator, and
fails at a synchronization. A replay runs no Python code of the step: it repeats the recorded
operators with their recorded scalar arguments, on the same memory.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from pointmend.ops import batches, device_paths
from pointmend.training.cuda_graph import backend

aten = torch.ops.aten
_SYNCHRONIZING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_INDEXING_OPERATORS = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
# Their CUDA kernels synchronize or depend on a library that may, which no tag shows.
_SYNCHRONIZING_OPERATORS = (aten._linalg_check_errors, aten._linalg_eigh, aten._linalg_svd)
_HOST_READS = (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.cpu)
_CAPTURE_ERROR = "operation not permitted when stream is capturing"


def map_tensors(function, value):
    """Apply ``function`` to the tensors in nested sequences. torch's pytree is much slower."""
    if type(value) in (list, tuple):
        return [map_tensors(function, item) for item in value]
    return function(value) if isinstance(value, torch.Tensor) else value


def list_tensors(value):
    tensors = []
    map_tensors(tensors.append, value)
    return tensors


def get_address(tensor):
    return tensor.untyped_storage().data_ptr()


def is_synchronizing(operator, args):
    """Return whether the operator would synchronize with the host, or copy from it, on CUDA."""
    if operator.overloadpacket in _INDEXING_OPERATORS:
        return any(index.dtype == torch.bool for index in list_tensors(args[1]))
    if operator is aten.lift_fresh.default:  # torch.tensor([...]), or a list as an index
        return args[0].ndim > 0
    if operator.overloadpacket in _SYNCHRONIZING_OPERATORS:
        return True
    return not _SYNCHRONIZING_TAGS.isdisjoint(operator.tags)


class HostReadGuard(TorchFunctionMode):
    """Raises at the reads that call no operator on a CPU."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in _HOST_READS:
            raise RuntimeError(f"{_CAPTURE_ERROR}: {func.__name__}")
        return func(*args, **(kwargs or {}))


class OperatorTrace(TorchDispatchMode):
    """Lists each operator that is no view, with its shapes, dtypes and scalar arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if not func.is_view and func.namespace != "profiler":
            arguments = (args, list((kwargs or {}).items()))
            described = map_tensors(lambda tensor: (tensor.shape, tensor.dtype), arguments)
            self.calls.append((func, repr(described)))  # as text, so that NaN equals NaN
        return func(*args, **(kwargs or {}))


class EmulatedGraph(TorchDispatchMode):
    """Records operators with their memory, and replays them."""

    def __init__(self):
        super().__init__()
        self._calls = []
        self._original_storages = {}  # by address: the storage, and its contents before the capture
        self._new_tensors = {}  # by address

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if is_synchronizing(func, args):
            raise RuntimeError(f"{_CAPTURE_ERROR}: {func}")
        if func.is_view or torch.Tag.inplace_view in func.tags or func.namespace == "profiler":
            return func(*args, **kwargs)
        input_addresses = set()
        arguments = (args, list(kwargs.items()))
        for tensor in list_tensors(arguments):
            address = get_address(tensor)
            input_addresses.add(address)
            if address not in self._new_tensors and address not in self._original_storages:
                storage = tensor.untyped_storage()
                self._original_storages[address] = (storage, storage.clone())
        # Aliases keep the shapes that in-place view operators change later.
        arguments = map_tensors(torch.Tensor.detach, arguments)
        result = func(*args, **kwargs)
        outputs = {
            index: tensor.detach()
            for index, tensor in enumerate(list_tensors(result))
            if get_address(tensor) not in input_addresses
        }
        self._new_tensors |= {get_address(tensor): tensor for tensor in outputs.values()}
        self._calls.append((func, arguments, outputs))
        return result

    def undo_capture(self):
        """Restore the memory that existed before the capture, and invalidate the rest."""
        for storage, contents in self._original_storages.values():
            storage.copy_(contents)
        for tensor in self._new_tensors.values():
            tensor.untyped_storage().fill_(255)  # NaN in every floating-point type

    def replay(self):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for operator, (args, kwargs), outputs in self._calls:
                results = list_tensors(operator(*args, **dict(kwargs)))
                for index, output in outputs.items():
                    output.copy_(results[index])


class EmulatedBackend:
    device_type = "cpu"

    def __init__(self, device):
        pass

    def run(self, function):
        return function()

    def capture(self, function):
        graph = EmulatedGraph()
        with torch.random.fork_rng(devices=[]), HostReadGuard(), graph:
            result = function()
        graph.undo_capture()
        return graph.replay, result


def emulate_cuda_graphs(monkeypatch):
    """Make ``cuda_graph=True`` run on the CPU, and no longer on a GPU."""
    monkeypatch.setattr(backend, "CudaBackend", EmulatedBackend)
    monkeypatch.setattr(device_paths, "CPU_PATHS_ENABLED", False)
    # The operators validate lengths only on the CPU, so that read is no synchronization.
    read_lengths = batches.read_lengths

    def read_lengths_unguarded(points, lengths):
        with torch._C.DisableTorchFunction():
            return read_lengths(points, lengths)

    monkeypatch.setattr(batches, "read_lengths", read_lengths_unguarded)
