"""Naming the run directories of a sweep's jobs."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from pointmend import migrations

_MAX_LABEL_LENGTH = 80
_HASH_LENGTH = 8
# Overrides for the tests and the report, which do not affect training.
_TEST_KEY = re.compile(r"~?(tests|name|plot|report|reference_root)\b")


def _shorten_value(value: str) -> str:
    """Return the last part of a path, or the name of the run directory for a checkpoint."""
    return re.sub(r"/checkpoints/.*", "", value.strip("'\"/[]")).rpartition("/")[2]


def _hash_overrides(values: Mapping[str, str]) -> str:
    """Hash the keys and values of overrides, whatever their order."""
    return hashlib.sha256(ascii(sorted(values.items())).encode()).hexdigest()[:_HASH_LENGTH]


def _affects_name(key: str, fixed_keys: Collection[str]) -> bool:
    """Return whether ``key`` affects training, or is a test's key with several values."""
    is_swept = key not in fixed_keys and not key.startswith("~")
    return is_swept or not _TEST_KEY.match(key)


def get_job_directory_name(
    sweep_directory: str, overrides: Sequence[str], fixed_keys: Collection[str]
) -> str:
    """Name the run directory of a job after its swept values and a hash of its overrides.

    The name does not depend on the job's index, so a later sweep finds the same directory. The
    hash leaves out the tests and the name, so a finished sweep can get new ones.

    Args:
        sweep_directory: The parent directory. A directory in it with the same hash is reused.
        overrides: The overrides of the job.
        fixed_keys: The keys that have one value in the whole sweep.

    Returns:
        A short ASCII name, such as ``seed-0_29cd25fc``.
    """
    all_values = {}
    for override in overrides:
        key, _, value = override.lstrip("+").partition("=")
        if key != "run_dir":
            all_values[key] = value
    values = {key: value for key, value in all_values.items() if _affects_name(key, fixed_keys)}
    job_hash = _hash_overrides(values)
    earlier_hashes = map(_hash_overrides, migrations.list_formerly_hashed_overrides(all_values))
    for candidate_hash in (*earlier_hashes, job_hash):
        existing_path = next(Path(sweep_directory).glob(f"*_{candidate_hash}"), None)
        if existing_path:
            return existing_path.name
    label = "_".join(
        f"{key.rpartition('.')[2]}-{_shorten_value(value)}"
        for key, value in values.items()
        if key not in fixed_keys
    )
    label = re.sub(r"[^\w.-]+", "-", label, flags=re.ASCII).lstrip(".-")
    return f"{label[:_MAX_LABEL_LENGTH] or 'job'}_{job_hash}"
