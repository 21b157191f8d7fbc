"""The manifest in which ``pointmend prepare`` records the settings of a dataset."""

import json
from pathlib import Path
from typing import Any

from pointmend import io, migrations
from pointmend.errors import InputError

MANIFEST_FILE_NAME = "dataset.json"
VERSION_KEY = "pointmend_format_version"
FORMAT_VERSION = 1


def read_manifest(root: Path, allow_unfinished: bool = False) -> dict[str, Any] | None:
    """Read the manifest of a prepared dataset.

    Args:
        root: The dataset's directory.
        allow_unfinished: Accept a dataset whose preparation was interrupted.

    Returns:
        The manifest, or None if ``pointmend prepare`` did not write this directory.

    Raises:
        InputError: If the dataset is unfinished, or has a newer or invalid format version.
    """
    path = root / MANIFEST_FILE_NAME
    if not path.is_file():
        return None
    with io.wrap_read_errors(path):
        manifest = json.loads(path.read_bytes())
    if not isinstance(manifest, dict) or VERSION_KEY not in manifest:
        return None
    version = manifest[VERSION_KEY]
    if not isinstance(version, int | float):
        raise InputError(f"{path}: {VERSION_KEY} must be an integer, got {version!r}")
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: {VERSION_KEY} {version} needs a newer pointmend")
    manifest = migrations.upgrade_dataset_manifest(manifest)
    if not allow_unfinished and not manifest["finished"]:
        raise InputError(f"{root}: is only partly prepared; run `pointmend prepare` to resume")
    return manifest
