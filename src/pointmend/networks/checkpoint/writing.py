"""Export of a network to a self-describing safetensors file."""

import json
import os
from pathlib import Path

import torch
from safetensors.torch import save
from torch import nn

from pointmend.errors import InputError
from pointmend.migrations import remove_data_paths
from pointmend.networks.checkpoint.description import (
    DESCRIPTION_KEY,
    check_storable,
    describe_network,
)
from pointmend.networks.checkpoint.model_file import compute_checksum
from pointmend.networks.checkpoint.reading import EXPORT_SUFFIX, read_model
from pointmend.utils.files import atomic_path


def export(
    model: str | os.PathLike[str] | nn.Module, out: str | os.PathLike[str], overwrite: bool = False
) -> None:
    """Write a network without any training state or machine path.

    Args:
        model: A network or a model file. A file's network class need not be installed.
        out: A ``.safetensors`` file. An earlier export there is replaced.
        overwrite: Replace any other file at ``out`` too, except ``model`` itself.
    """
    output_path = Path(out).expanduser()
    if output_path.suffix.lower() != EXPORT_SUFFIX:
        raise InputError(f"{output_path}: an exported model's name must end in {EXPORT_SUFFIX}")
    if isinstance(model, nn.Module):
        check_storable(model)
        source_name = type(model).__name__
        description = describe_network(model)
        weights = model.state_dict()
    else:
        model_file = read_model(model)
        if output_path.exists() and output_path.samefile(model_file.path):
            raise InputError(f"{output_path}: is also the input; choose another output")
        source_name = str(model_file.path)
        description = model_file.description
        weights = model_file.weights
    if not overwrite:
        _check_replaceable(output_path)
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"{source_name}: its weights are not finite")
    if json.loads(json.dumps(description["arguments"])) != description["arguments"]:
        raise InputError(
            f"{source_name}: JSON would change its network's arguments; use strings as keys"
        )

    # safetensors accepts neither shared memory nor a channels-last layout.
    tensors = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in weights.items()
    }
    description = remove_data_paths(description) | {"checksum": compute_checksum(tensors)}
    with atomic_path(output_path) as temporary_path:
        temporary_path.write_bytes(save(tensors, {DESCRIPTION_KEY: json.dumps(description)}))


def _check_replaceable(path: Path) -> None:
    """Raise ``InputError`` if ``path`` holds anything but an intact exported model."""
    if not path.is_file() or not path.stat().st_size:
        return
    try:
        read_model(path)
    except InputError as error:
        raise InputError(
            f"{path}: already exists, and is not a model that pointmend exported; "
            "move it, or add --overwrite"
        ) from error
