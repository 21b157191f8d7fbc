"""Tracing a network's prediction into a graph of standard operators."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.fx import config as fx_config
from torch.fx.experimental.symbolic_shapes import is_concrete_int

from pointmend.deployment.operators import StandardOperators
from pointmend.errors import InputError
from pointmend.networks.base import CompletionNetwork
from pointmend.ops.device_paths import disable_cpu_paths

_EXAMPLE_BATCH_SIZE = 2  # torch treats a size of 1 as a constant


class _Prediction(nn.Module):
    """A module whose ``forward`` is the network's ``predict``, in standard operators."""

    def __init__(self, network: CompletionNetwork, n_points: int | None, for_onnx: bool) -> None:
        super().__init__()
        self.network = network
        self.n_points = n_points
        self.for_onnx = for_onnx

    def forward(self, partial: Tensor) -> Tensor:
        with StandardOperators(self.for_onnx):
            return self.network.predict(partial, self.n_points)


@contextmanager
def _disable_stack_traces() -> Iterator[None]:
    """Trace without stack traces, which are slow to collect and hold this machine's paths."""
    previous = fx_config.do_not_emit_stack_traces
    fx_config.do_not_emit_stack_traces = True
    try:
        yield
    finally:
        fx_config.do_not_emit_stack_traces = previous


def get_batch_size(program: ExportedProgram) -> int | None:
    """Read the batch size that a traced graph requires.

    Args:
        program: The result of ``trace_network``.

    Returns:
        The size, or None if the graph accepts any.
    """
    (input_name,) = program.graph_signature.user_inputs
    (node,) = (node for node in program.graph.nodes if node.name == input_name)
    size = node.meta["val"].shape[0]
    return int(size) if is_concrete_int(size) else None


def trace_network(
    network: CompletionNetwork, n_points: int | None, batch_size: int | None, for_onnx: bool
) -> ExportedProgram:
    """Trace ``network.predict`` for inputs of shape ``(B, network.input_points, 3)``.

    Args:
        network: In float32, on the CPU and in evaluation mode.
        n_points: The output size, as for ``predict``.
        batch_size: B. None leaves it free, unless the network's code needs a constant, as
            ``len(partial)`` does. It is then 1.
        for_onnx: Whether the graph will be translated to ONNX.

    Returns:
        A graph without any operator of pointmend.

    Raises:
        InputError: The network cannot be traced, or calls an operator without a standard form.
    """
    example = torch.zeros(batch_size or _EXAMPLE_BATCH_SIZE, network.input_points, 3)
    dimensions = {0: Dim.STATIC if batch_size else Dim.AUTO}
    module = _Prediction(network, n_points, for_onnx).eval()
    try:
        with disable_cpu_paths(), _disable_stack_traces():
            program = torch.export.export(module, (example,), dynamic_shapes=(dimensions,))
    except InputError:
        raise
    except Exception as error:  # a network may raise anything for tensors that have no data
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"torch.export cannot trace its network: {cause}") from error

    for node in program.graph.nodes:
        if getattr(node.target, "namespace", None) == "pointmend":
            raise InputError(f"its network calls {node.target}, which has no standard form")
    if batch_size is None and get_batch_size(program) is not None:
        return trace_network(network, n_points, 1, for_onnx)
    return program
