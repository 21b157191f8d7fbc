"""The file formats of an exported graph. Each stores a description under ``DESCRIPTION_KEY``."""

import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.export import ExportedProgram

from pointmend.errors import InputError
from pointmend.networks.checkpoint import DESCRIPTION_KEY
from pointmend.utils.extras import check_extra, suppress_logged_warnings

INPUT_NAME = "partial"
OUTPUT_NAME = "points"
ONNX_OPSET = 20


class GraphFormat(Protocol):
    """A file format for traced graphs. Its constructor checks that its libraries are installed."""

    def serialize_program(self, program: ExportedProgram, description: str) -> bytes:
        """Return the contents of a file with the graph, its weights and the description."""

    def load_function(self, contents: bytes) -> Callable[[Tensor], Tensor]:
        """Load a result of ``serialize_program``, as a map from ``(B, N, 3)`` to ``(B, M, 3)``."""

    def is_exported(self, path: Path) -> bool:
        """Check whether pointmend wrote a file, without running anything in it."""


class TorchFormat:
    """The ``.pt2`` archive of ``torch.export``."""

    def serialize_program(self, program: ExportedProgram, description: str) -> bytes:
        stream = BytesIO()
        with warnings.catch_warnings():
            # torch warns about weights that are not contiguous, but stores them correctly.
            warnings.filterwarnings("ignore", "No complete tensor found")
            torch.export.save(program, stream, extra_files={DESCRIPTION_KEY: description})
        return stream.getvalue()

    def load_function(self, contents: bytes) -> Callable[[Tensor], Tensor]:
        return torch.export.load(BytesIO(contents)).module()

    def is_exported(self, path: Path) -> bool:
        try:
            with zipfile.ZipFile(path) as archive:
                names = archive.namelist()
        except zipfile.BadZipFile:
            return False
        return any(name.endswith(f"/extra/{DESCRIPTION_KEY}") for name in names)


def _translate_stable_sort(
    values: Any, stable: bool = True, dim: int = -1, descending: bool = False
) -> Any:
    """Translate ``aten.sort.stable`` like ``aten.sort``: to ``TopK``, which is stable."""
    from onnxscript.function_libs.torch_lib.ops.core import aten_sort

    return aten_sort(values, dim, descending)


@contextmanager
def _disable_no_op_rewrites() -> Iterator[None]:
    """Disable the optimizer's rules for ``x + 0`` and ``x * 1``, which also remove ``+ 1e-8``."""
    from onnxscript import rewriter
    from onnxscript.rewriter.rules.common import _no_op

    rules = rewriter._DEFAULT_REWRITE_RULES  # the optimizer has no argument for them
    rewriter._DEFAULT_REWRITE_RULES = tuple(
        rule for rule in rules if rule not in _no_op.rules.rules
    )
    try:
        yield
    finally:
        rewriter._DEFAULT_REWRITE_RULES = rules


class OnnxFormat:
    """An ONNX model in one file, with operators of the default domain only."""

    def __init__(self) -> None:
        check_extra("onnx", "onnx", "onnxscript", "onnxruntime")

    def serialize_program(self, program: ExportedProgram, description: str) -> bytes:
        from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

        try:
            # The exporter warns about torchvision, skipped optimizations and its deprecated calls.
            with (
                _disable_no_op_rewrites(),
                suppress_logged_warnings("torch.onnx"),
                suppress_logged_warnings("onnxscript"),
                warnings.catch_warnings(action="ignore"),
            ):
                translated = torch.onnx.export(
                    program,
                    input_names=[INPUT_NAME],
                    output_names=[OUTPUT_NAME],
                    opset_version=ONNX_OPSET,
                    custom_translation_table={torch.ops.aten.sort.stable: _translate_stable_sort},
                    verbose=False,
                )
        except torch.onnx.OnnxExporterError as error:
            root_cause: BaseException = error
            while root_cause.__cause__:
                root_cause = root_cause.__cause__
            cause = str(root_cause).strip().partition("\n")[0]
            raise InputError(f"its network has no ONNX form, so use .pt2: {cause}") from error
        assert translated is not None
        model = translated.model
        ClearMetadataAndDocStringPass()(model)
        model.metadata_props[DESCRIPTION_KEY] = description
        input_shape = model.graph.inputs[0].shape
        assert input_shape is not None
        batch_dimension = input_shape[0]
        if not isinstance(batch_dimension, int):
            translated.rename_axes({batch_dimension: "batch"})
        return translated.model_proto.SerializeToString()

    def load_function(self, contents: bytes) -> Callable[[Tensor], Tensor]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(contents, options, ["CPUExecutionProvider"])

        def run_session(partial: Tensor) -> Tensor:
            (points,) = session.run([OUTPUT_NAME], {INPUT_NAME: partial.numpy()})
            return torch.from_numpy(points)

        return run_session

    def is_exported(self, path: Path) -> bool:
        import onnx
        from google.protobuf.message import DecodeError

        try:
            model = onnx.load_model_from_string(path.read_bytes())
        except DecodeError:
            return False
        return any(entry.key == DESCRIPTION_KEY for entry in model.metadata_props)


GRAPH_FORMATS: dict[str, type[GraphFormat]] = {".onnx": OnnxFormat, ".pt2": TorchFormat}
