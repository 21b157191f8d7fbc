"""Loading the files of ``torch.save``, ours or other people's, without running code from them."""

import pickle
import re
import struct
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pointmend.errors import InputError
from pointmend.networks.checkpoint.legacy_format import convert_to_zip

# What zipfile, pickletools and torch.load raise for corrupt contents. Only the zip format has
# checksums, so in the older one any opcode can be wrong.
DECODING_ERRORS = (
    pickle.UnpicklingError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    AssertionError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)

# PoinTr's first releases store their best scores in objects of these classes.
_SKIPPED_CLASS_NAMES = (
    "utils.metrics.Metrics",
    "extensions.chamfer_dist.ChamferDistanceL1",
    "extensions.chamfer_dist.ChamferDistanceL2",
)
_STATE_DICT_KEYS = ("model", "base_model", "state_dict")


class _Placeholder:
    """A substitute for a pickled class, which discards its state."""

    def __setstate__(self, state: object) -> None:
        pass


def is_zip_archive(path: Path) -> bool:
    """Test for the format that ``torch.save`` has used since torch 1.6.

    Args:
        path: The file, which may be truncated.

    Returns:
        Whether it starts with the zip signature.
    """
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def load_tensors(path: Path) -> Any:
    """Load a file that holds only tensors and plain values.

    Args:
        path: A file in torch's zip format or in its older one.

    Returns:
        The saved object, with its tensors on the CPU.

    Raises:
        InputError: If loading it would run code. Corrupt contents raise ``DECODING_ERRORS``.
    """
    placeholders = torch.serialization.safe_globals(
        [(_Placeholder, name) for name in _SKIPPED_CLASS_NAMES]
    )
    # Given a path instead of a stream, torch would choose the format by the suffix.
    with warnings.catch_warnings(action="ignore"), placeholders, path.open("rb") as file:
        try:
            archive = file if is_zip_archive(path) else convert_to_zip(file.read())
            return torch.load(archive, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            global_match = re.search(r"GLOBAL ([\w.]+)", str(error))
            if global_match:
                cause = f"loading it would run {global_match[1]}"
            elif "persistent_load" in str(error):
                cause = "it holds whole modules, in torch's format from before 1.6"
            else:
                raise
            raise InputError(
                f"{path}: not a pointmend checkpoint, and {cause}; "
                "save the network's state_dict() alone"
            ) from error


def _is_state_dict(value: object) -> bool:
    """Test whether ``value`` is a non-empty mapping from strings to tensors."""
    if not isinstance(value, Mapping) or not value:
        return False
    return all(isinstance(key, str) and isinstance(item, Tensor) for key, item in value.items())


def find_weights(saved: object) -> dict[str, Tensor]:
    """Find the state dict in another project's checkpoint.

    Args:
        saved: The result of ``load_tensors``.

    Returns:
        The entry ``model``, ``base_model`` or ``state_dict``, or ``saved`` itself.
    """
    entries = saved if isinstance(saved, Mapping) else {}
    for candidate in (*(entries.get(key, {}) for key in _STATE_DICT_KEYS), entries):
        if _is_state_dict(candidate):
            return dict(candidate)
    raise InputError(
        f"not a pointmend checkpoint, and it has no weights under {', '.join(_STATE_DICT_KEYS)}"
    )
