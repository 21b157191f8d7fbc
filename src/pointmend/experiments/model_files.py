"""Reading the model files that a configuration names: ``init``, ``ckpt`` and ``fpd``.

Composition, resolution, the network builder and the run record each need the same file, so it is
cached until the job has started.
"""

from functools import cache, lru_cache
from pathlib import Path

from pointmend.networks.checkpoint import ModelFile, read_model, resolve_model_path

_MAX_FILES_PER_JOB = 2  # ckpt and fpd


# The Hub is asked once, so that all parts of a job read the same revision.
_resolve_cached_path = cache(resolve_model_path)


@lru_cache(maxsize=_MAX_FILES_PER_JOB)
def _read_file_version(path: Path, version: tuple[int, ...]) -> ModelFile:
    """Read a model file. ``version`` is only a cache key."""
    return read_model(path)


def read_cached_model(name: object) -> ModelFile:
    """Read a model file, or return the previous result if the file has not changed.

    Args:
        name: A config value: a path, ``"hf://OWNER/NAME"`` or ``"default"``.

    Returns:
        The contents. They are shared, so the caller must not modify them.
    """
    path = _resolve_cached_path(str(name))
    if not path.is_file():
        return read_model(path)  # it raises the error that names the file
    status = path.stat()
    version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
    return _read_file_version(path, version)


def clear_model_cache() -> None:
    """Free the weights and optimizer states of the cached files."""
    _resolve_cached_path.cache_clear()
    _read_file_version.cache_clear()
