"""Writing a network in the format that the output's suffix names."""

import copy
import json
import os
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from pointmend.deployment.comparison import TOLERANCE, compute_relative_distance, sample_test_scans
from pointmend.deployment.formats import GRAPH_FORMATS, GraphFormat
from pointmend.deployment.tracing import get_batch_size, trace_network
from pointmend.errors import InputError, check_integer
from pointmend.networks import checkpoint
from pointmend.networks.base import CompletionNetwork, as_network, check_takes_only_points
from pointmend.networks.checkpoint.reading import EXPORT_SUFFIX
from pointmend.ops.dispatch import use_cpu_backend
from pointmend.utils.error_context import prefix_input_errors
from pointmend.utils.files import atomic_path


class GraphSummary(NamedTuple):
    """The shapes of an exported graph, and the result of its check.

    Attributes:
        batch_size: B, or None if the graph accepts any.
        input_points: N of the input ``partial``, ``(B, N, 3)``.
        output_points: M of the output ``points``, ``(B, M, 3)``.
        distance: The CD-L1 between the outputs of the file and of the network for a test scan,
            relative to the output's size. None for a network that draws random numbers.
    """

    batch_size: int | None
    input_points: int
    output_points: int
    distance: float | None


def export(
    model: str | os.PathLike[str] | nn.Module, out: str | os.PathLike[str], overwrite: bool = False
) -> None:
    """Write a network without any training state or machine path.

    Args:
        model: A network or a model file.
        out: A ``.safetensors`` model file, for which a file's network class need not be installed,
            or an ``.onnx`` or ``.pt2`` graph. An earlier export there is replaced.
        overwrite: Replace any other file at ``out`` too, except ``model`` itself.
    """
    suffix = Path(out).suffix.lower()
    if suffix == EXPORT_SUFFIX:
        checkpoint.export(model, out, overwrite)
    elif suffix in GRAPH_FORMATS:
        export_graph(model, out, overwrite)
    else:
        suffixes = f"{EXPORT_SUFFIX}, {' or '.join(GRAPH_FORMATS)}"
        raise InputError(f"{out}: an exported model's name must end in {suffixes}")


def export_graph(
    model: str | os.PathLike[str] | nn.Module,
    out: str | os.PathLike[str],
    overwrite: bool = False,
    *,
    n_points: int | None = None,
    batch_size: int | None = None,
) -> GraphSummary:
    """Write a network's ``predict`` as a float32 graph that runs without pointmend.

    The graph is loaded and compared with the network before it is written.

    Args:
        model: A network, which is not modified, or a model file.
        out: An ``.onnx`` or a ``.pt2`` file. An earlier export there is replaced.
        overwrite: Replace any other file at ``out`` too, except ``model`` itself.
        n_points: The output size, for a network that can produce any.
        batch_size: A fixed batch size. None leaves it free if the network's code allows that.

    Returns:
        The graph's shapes, and its distance from the network.

    Raises:
        InputError: The network cannot be traced, or the graph computes something else.
    """
    output_path = Path(out).expanduser()
    for name, value in (("n_points", n_points), ("batch_size", batch_size)):
        if value is not None:
            check_integer(name, value)
    with prefix_input_errors(output_path):
        graph_format = _select_format(output_path, overwrite)
    if isinstance(model, nn.Module):
        source_name = type(model).__name__
        network = as_network(copy.deepcopy(model))
    else:
        source_name = str(model)
        model_path = checkpoint.resolve_model_path(model)
        network = checkpoint.load_network(model_path)
        if output_path.exists() and output_path.samefile(model_path):
            raise InputError(f"{output_path}: is also the input; choose another output")

    network = network.to("cpu", torch.float32).eval().requires_grad_(False)
    # A few searches do not repay the compilation of the numba kernels.
    with prefix_input_errors(source_name), use_cpu_backend("scipy"), torch.random.fork_rng([]):
        for_onnx = output_path.suffix.lower() == ".onnx"
        contents, summary = _convert_network(network, graph_format, n_points, batch_size, for_onnx)
    with atomic_path(output_path) as temporary_path:
        temporary_path.write_bytes(contents)
    return summary


def _select_format(path: Path, overwrite: bool) -> GraphFormat:
    """Return the format of ``path``, after checking that a file there may be replaced."""
    suffix = path.suffix.lower()
    if suffix not in GRAPH_FORMATS:
        raise InputError(f"a graph's name must end in {' or '.join(GRAPH_FORMATS)}")
    if path.is_dir():
        raise InputError("is a directory; name a file")
    graph_format = GRAPH_FORMATS[suffix]()
    has_contents = path.is_file() and path.stat().st_size > 0
    if has_contents and not overwrite and not graph_format.is_exported(path):
        raise InputError(
            "already exists, and is not a model that pointmend exported; "
            "move it, or add --overwrite"
        )
    return graph_format


def _convert_network(
    network: CompletionNetwork,
    graph_format: GraphFormat,
    n_points: int | None,
    batch_size: int | None,
    for_onnx: bool,
) -> tuple[bytes, GraphSummary]:
    """Trace and serialize ``network``, and compare the result with it."""
    check_takes_only_points(network, "export")
    # A free batch size is traced at 2, so a check at 1 also shows that it is free.
    scans = sample_test_scans(batch_size or 1, network.input_points)
    random_state = torch.get_rng_state()
    expected = network.predict(scans, n_points)
    is_stochastic = not torch.equal(random_state, torch.get_rng_state())
    output_points = expected.shape[1]
    if n_points not in (None, output_points):
        raise InputError(f"its network always returns {output_points} points, not {n_points}")
    if not expected.isfinite().all():
        raise InputError("its network's output is not finite")

    program = trace_network(network, n_points, batch_size, for_onnx)
    description = {
        "network": type(network).__name__,
        "input_points": network.input_points,
        "output_points": output_points,
        "padding": network.padding,
    }
    contents = graph_format.serialize_program(program, json.dumps(description))
    actual = graph_format.load_function(contents)(scans)
    distance = None if is_stochastic else compute_relative_distance(actual, expected)
    if distance is not None and not distance <= TOLERANCE:
        raise InputError(
            f"the exported graph differs from its network by {distance:.1e} of the output's "
            f"size, above the tolerance of {TOLERANCE:.0e}"
        )
    summary = GraphSummary(get_batch_size(program), network.input_points, output_points, distance)
    return contents, summary
