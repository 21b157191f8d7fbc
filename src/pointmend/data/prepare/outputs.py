"""The output directory of ``pointmend prepare``, which is updated incrementally and can resume."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np

from pointmend import io
from pointmend.data.files import list_directory
from pointmend.data.manifest import FORMAT_VERSION, MANIFEST_FILE_NAME, VERSION_KEY, read_manifest
from pointmend.errors import InputError
from pointmend.utils.files import atomic_path

SKIPPED_FILE_NAME = "skipped.txt"
SOURCES_FILE_NAME = "sources.json"
MAX_EXAMPLE_COUNT = 96
_MAX_LISTED_SKIPS = 10


@dataclass
class PreparationSummary:
    """The outcome of preparing a dataset. The counts are of shapes.

    Attributes:
        dataset_name: The value of ``data=`` that reads the result.
        written: Written by this run.
        kept: Up to date from an earlier run.
        removed: Written by an earlier run, and no longer in the source.
        moved: Assigned to another split than in an earlier run.
        skipped: One message for each input that was skipped, with its file and the reason.
        examples: Names and canonical clouds, ``(N, 3)``, of some shapes, for the contact sheet.
    """

    dataset_name: str
    written: int = 0
    kept: int = 0
    removed: int = 0
    moved: int = 0
    skipped: list[str] = field(default_factory=list)
    examples: list[tuple[str, np.ndarray]] = field(default_factory=list)

    @property
    def shape_count(self) -> int:
        """The number of shapes in the prepared dataset."""
        return self.written + self.kept

    def format_text(self, output_directory: Path) -> str:
        """Describe the outcome for the terminal.

        Args:
            output_directory: The prepared dataset.

        Returns:
            The first skipped inputs and the counts, on several lines.
        """
        lines = [f"skipped {message}" for message in self.skipped[:_MAX_LISTED_SKIPS]]
        lines.append(
            f"{self.written} written, {self.kept} kept from before, {len(self.skipped)} skipped "
            f"(listed in {output_directory / SKIPPED_FILE_NAME})"
        )
        if self.removed:
            lines.append(f"{self.removed} removed, as they are no longer in the source")
        if self.moved:
            lines.append(
                f"{self.moved} moved to another split, so train again before you evaluate on it"
            )
        return "\n".join(lines)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write a UTF-8 text file atomically.

    Args:
        path: The file.
        lines: Its lines, each of which gets a trailing newline.
    """
    text = "".join(f"{line}\n" for line in lines)
    with atomic_path(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="backslashreplace")


@contextmanager
def wrap_write_errors(output_directory: Path) -> Iterator[None]:
    """Convert an ``OSError`` to an ``InputError``, which a worker process reports in one line.

    Args:
        output_directory: Named in the message if the error names no file.
    """
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{error.filename or output_directory}: {error.strerror or error}; "
            "fix that, then run the same command to resume"
        ) from error


@contextmanager
def update_output_directory(
    output_directory: Path,
    settings: Mapping[str, object],
    source_digests: Mapping[str, str],
    existing_files: Mapping[str, list[Path]],
    summary: PreparationSummary,
) -> Iterator[None]:
    """Remove outdated items, so that the ``with`` block only has to write the missing ones.

    The manifest marks the dataset as unfinished until the block ends.

    Args:
        output_directory: Must be empty, or hold a dataset that was prepared with ``settings``.
        settings: The options that determine the output.
        source_digests: For each item that belongs in the dataset, a digest of its input.
        existing_files: For each item that is in the directory, its files.
        summary: Filled in by the block, and read after it.
    """
    settings = {VERSION_KEY: FORMAT_VERSION, **settings}
    _check_stored_settings(output_directory, settings)
    stored_digests = _read_stored_digests(output_directory, existing_files)
    if existing_files and not _is_same_source(source_digests, stored_digests, existing_files):
        raise InputError(
            f"{output_directory}: was prepared from another source; choose a new directory"
        )
    with wrap_write_errors(output_directory):
        _write_manifest(output_directory, settings, is_finished=False)
        for key, paths in existing_files.items():
            if key not in source_digests or stored_digests.get(key) != source_digests[key]:
                for path in paths:
                    _remove_with_empty_parents(path, output_directory)
        # Written after the removal, so that every file in the directory matches its digest.
        write_lines(output_directory / SOURCES_FILE_NAME, [json.dumps(source_digests, indent=0)])
        yield
        write_lines(output_directory / SKIPPED_FILE_NAME, summary.skipped)
        if summary.shape_count:
            _write_manifest(output_directory, settings, is_finished=True)


def _write_manifest(directory: Path, settings: Mapping[str, object], is_finished: bool) -> None:
    """Write ``dataset.json``."""
    text = json.dumps({**settings, "finished": is_finished}, indent=2)
    write_lines(directory / MANIFEST_FILE_NAME, [text])


def _check_stored_settings(directory: Path, settings: Mapping[str, object]) -> None:
    """Raise unless ``directory`` is empty or was prepared with ``settings``."""
    manifest = read_manifest(directory, allow_unfinished=True)
    if manifest is None:
        if list_directory(directory):
            raise InputError(f"{directory}: is not empty; choose a new directory")
        return
    for key, value in settings.items():
        if manifest.get(key) != value:
            raise InputError(
                f"{directory}: was prepared with {key} {manifest.get(key)}, not {value}; "
                "choose a new directory"
            )


def _read_stored_digests(
    directory: Path, existing_files: Mapping[str, list[Path]]
) -> dict[str, str]:
    """Read ``sources.json``, and raise if the directory has an item that it does not list.

    Without that file the result is empty, so no item counts as up to date.
    """
    path = directory / SOURCES_FILE_NAME
    if not path.is_file():
        return {}
    with io.wrap_read_errors(path, TypeError):
        digests = dict(json.loads(path.read_bytes()))
    for key, paths in existing_files.items():
        if key not in digests:
            raise InputError(f"{paths[0]}: was not prepared here; move it away, or into the source")
    return digests


def _is_same_source(
    source_digests: Mapping[str, str], stored_digests: Mapping[str, str], stored_keys: Iterable[str]
) -> bool:
    """Return whether the source and the stored items have any name or content in common."""
    # Only the category and the id are compared, as a shape can move to another split.
    source_names = {PurePosixPath(key).parts[-2:] for key in source_digests}
    stored_names = {PurePosixPath(key).parts[-2:] for key in stored_keys}
    common_digests = set(source_digests.values()) & set(stored_digests.values())
    return bool(source_names & stored_names or common_digests)


def _remove_with_empty_parents(path: Path, root: Path) -> None:
    """Remove a file or tree, and its empty parents, which would still be detected as splits."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
    with suppress(OSError):  # stops at the first parent that is not empty
        for parent in path.relative_to(root).parents[:-1]:
            (root / parent).rmdir()
