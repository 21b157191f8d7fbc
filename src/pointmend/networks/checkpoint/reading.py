"""Reading model files, without running any code from them."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from pointmend.errors import InputError
from pointmend.networks.authors import convert_weights
from pointmend.networks.base import CompletionNetwork, as_network
from pointmend.networks.checkpoint.description import (
    DESCRIPTION_KEY,
    FORMAT_VERSION,
    describe_network,
)
from pointmend.networks.checkpoint.hub import HUB_PREFIX, download_model
from pointmend.networks.checkpoint.model_file import ModelFile, compute_checksum
from pointmend.networks.checkpoint.safe_loading import (
    DECODING_ERRORS,
    find_weights,
    is_zip_archive,
    load_tensors,
)
from pointmend.utils.error_context import prefix_input_errors

DEFAULT_MODEL = "default"
EXPORT_SUFFIX = ".safetensors"
_NETWORK_PREFIX = "network."  # of the network's keys in a checkpoint's state dict
_DEFAULT_MODEL_DATA = {"name": "varied", "settings": {}, "paths": {}}


def resolve_model_path(name: str | os.PathLike[str]) -> Path:
    """Resolve the name of a model to a path. A model on the Hugging Face Hub is downloaded.

    Args:
        name: The string ``"default"`` for the weights in this package, a string that starts
            with ``hf://``, or a path.

    Returns:
        The path, which need not exist.
    """
    if name == DEFAULT_MODEL:
        return Path(__file__).with_name(DEFAULT_MODEL + EXPORT_SUFFIX)
    if isinstance(name, str) and name.startswith(HUB_PREFIX):
        return download_model(name)
    return Path(name).expanduser()


def read_model(name: str | os.PathLike[str]) -> ModelFile:
    """Read and verify a model file.

    Args:
        name: A checkpoint, an exported model, an author's checkpoint, ``"hf://OWNER/NAME"``, or
            ``"default"``.

    Returns:
        The file's contents, on the CPU.

    Raises:
        InputError: If the file is missing, corrupt, or in an unknown or newer format.
    """
    path = resolve_model_path(name)
    if not path.is_file():
        hint = "; name a file, such as checkpoints/best.ckpt" if path.is_dir() else ""
        raise InputError(f"{path}: no such checkpoint{hint}")
    if path.suffix.lower() == EXPORT_SUFFIX:
        return _read_exported_model(path)
    return _read_checkpoint(path)


def load_network(path: str | os.PathLike[str]) -> CompletionNetwork:
    """Load the trained network of a model file.

    Args:
        path: A checkpoint, an exported model, an author's checkpoint, ``"hf://OWNER/NAME"``, or
            ``"default"``.

    Returns:
        The network, on the CPU and in evaluation mode.
    """
    model_file = read_model(path)
    return as_network(model_file.build_network(model_file.get_network_class())).eval()


def _make_format_error(path: Path) -> InputError:
    """Create the error for a file that cannot be decoded, or lacks a required entry."""
    return InputError(
        f"{path}: not a pointmend checkpoint, or a corrupt one; use another copy or checkpoint"
    )


def _make_checksum_error(path: Path) -> InputError:
    """Create the error for a file whose contents do not match their checksum."""
    return InputError(f"{path}: is corrupt (checksum mismatch); use another copy or checkpoint")


@contextmanager
def _report_decoding_errors(path: Path, *error_types: type[Exception]) -> Iterator[None]:
    """Report ``error_types``, which a parser raises for invalid contents, as a format error."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except error_types as error:
        raise _make_format_error(path) from error


def _check_description(path: Path, description: Any) -> None:
    """Raise ``InputError`` unless ``description`` is complete and in a supported version."""
    version = description.get("format_version") if isinstance(description, dict) else None
    if not isinstance(version, int):
        raise _make_format_error(path)
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: checkpoint format {version} needs a newer pointmend")
    if not description.keys() >= {"network", "arguments"}:
        raise _make_format_error(path)


def _read_checkpoint(path: Path) -> ModelFile:
    """Read a file that ``torch.save`` wrote: our checkpoint, or that of a network's authors."""
    with _report_decoding_errors(path, *DECODING_ERRORS):
        if is_zip_archive(path):
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():  # torch writes checksums, but never verifies them
                    raise _make_checksum_error(path)
        checkpoint = load_tensors(path)

    if not isinstance(checkpoint, dict) or DESCRIPTION_KEY not in checkpoint:
        with prefix_input_errors(path):
            network, weights = convert_weights(find_weights(checkpoint))
        return ModelFile(path, describe_network(network) | {"imported": True}, weights, {})

    _check_description(path, checkpoint[DESCRIPTION_KEY])
    if not isinstance(checkpoint.get("state_dict"), dict):
        raise _make_format_error(path)
    weights = {
        key.removeprefix(_NETWORK_PREFIX): tensor
        for key, tensor in checkpoint["state_dict"].items()
        if key.startswith(_NETWORK_PREFIX)
    }
    return ModelFile(path, checkpoint[DESCRIPTION_KEY], weights, checkpoint)


def _read_exported_model(path: Path) -> ModelFile:
    """Read a safetensors file that ``export`` wrote."""
    with (
        _report_decoding_errors(path, SafetensorError, json.JSONDecodeError),
        safe_open(path, "pt") as file,
    ):
        metadata = file.metadata() or {}
        description = json.loads(metadata.get(DESCRIPTION_KEY, "null"))
        _check_description(path, description)
        weights = {name: file.get_tensor(name) for name in list(file.keys())}
    if "checksum" in description and description["checksum"] != compute_checksum(weights):
        raise _make_checksum_error(path)
    if path == resolve_model_path(DEFAULT_MODEL):
        description.setdefault("data", _DEFAULT_MODEL_DATA)
    return ModelFile(path, description, weights, {})
