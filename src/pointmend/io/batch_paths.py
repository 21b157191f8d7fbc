"""The paths of a batch of scans: which files are read, and where their results may be written."""

import glob
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pointmend.errors import InputError
from pointmend.io import DEPTH_FORMATS, MESH_FORMATS, READERS, WRITERS, check_format, is_point_file
from pointmend.utils.files import intercept_writes
from pointmend.utils.output_record import OutputRecord

_TABLE_SUFFIX = ".objects.csv"  # of the table of a scene's objects


class FileJob(NamedTuple):
    """One scan to complete.

    Attributes:
        input_path: The scan.
        output_path: Its result.
        name: Its path relative to the directory or pattern that it was found in.
    """

    input_path: Path
    output_path: Path
    name: str


def _resolve_path(path: Path) -> Path:
    """Resolve links and ``..``, even below a directory that does not exist yet."""
    return Path(os.path.realpath(path))  # unlike Path.resolve, it tolerates a loop of links


def _get_file_ids(paths: Iterable[Path]) -> set[tuple[int, int]]:
    """Return the device and inode of each path that exists, which identify a file by any name."""
    stats = (path.stat() for path in map(_resolve_path, paths) if path.exists())
    return {(stat.st_dev, stat.st_ino) for stat in stats}


def _get_stem_key(path: Path) -> str:
    """Return ``path`` without its suffix, in a form that ignores case."""
    return str(path.with_suffix("")).casefold()


def _list_table_paths(output_path: Path) -> list[Path]:
    """List the usual name of a result's table, and that for a stem that several results share."""
    return [
        output_path.with_name(name + _TABLE_SUFFIX) for name in (output_path.stem, output_path.name)
    ]


def _is_scan(path: Path, suffixes: Collection[str]) -> bool:
    """Test whether ``path`` is named like a scan, and not like the table of an earlier result."""
    return is_point_file(path.name, suffixes) and not path.name.endswith(_TABLE_SUFFIX)


def _walk_scans(directory: Path, suffixes: Collection[str]) -> Iterator[Path]:
    """Yield the scans at any depth below ``directory``, except hidden ones."""
    for parent, directory_names, file_names in os.walk(directory):
        directory_names[:] = sorted(name for name in directory_names if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(file_names) if not name.startswith("."))
        yield from (path for path in paths if _is_scan(path, suffixes))


def _glob_scans(pattern: str, suffixes: Collection[str]) -> Iterator[Path]:
    """Yield the scans that match ``pattern``, and those below the directories that do."""
    for match in map(Path, sorted(glob.glob(pattern, recursive=True))):  # noqa: PTH207
        if match.is_dir():
            yield from _walk_scans(match, suffixes)
        elif _is_scan(match, suffixes):
            yield match


def find_scans(
    argument: str, output: str, find_depth_images: bool = False
) -> tuple[dict[Path, Path], list[Path]]:
    """Expand a command-line argument to the scans that it names.

    Args:
        argument: A file, a directory or a glob pattern.
        output: The output file or directory.
        find_depth_images: Search for depth images, as a pattern with their suffix does too.

    Returns:
        The relative path that each scan keeps in an output directory, by the scan's path, and the
        files that were skipped because they are in the output directory.

    Raises:
        InputError: If a directory or a pattern contains no scan.
    """
    path = Path(argument)
    find_depth_images |= path.suffix.lower() in DEPTH_FORMATS
    suffixes: Collection[str] = (*DEPTH_FORMATS, ".npy") if find_depth_images else READERS
    if path.is_dir():
        base_directory = path
        matches = list(_walk_scans(path, suffixes))
    elif not path.exists() and glob.has_magic(argument):
        base_directory = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
        matches = list(_glob_scans(argument, suffixes))
    else:
        return {path: Path(path.name)}, []

    output_path = _resolve_path(Path(output))
    skipped = set()
    if _resolve_path(base_directory) in output_path.parents:
        skipped = {
            scan for scan in matches if _resolve_path(scan.parent).is_relative_to(output_path)
        }
    scans = {scan: scan.relative_to(base_directory) for scan in matches if scan not in skipped}
    if not scans:
        file_type = "depth images" if find_depth_images else "point files"
        location = f" outside {output}" if skipped else ""
        raise InputError(f"{argument}: contains no {file_type} ({', '.join(suffixes)}){location}")
    return scans, list(skipped)


class OutputPlanner:
    """Assignment of output paths, and protection of the files that a run must not replace.

    Args:
        output: A file, or a directory if it exists as one, has no suffix or ends in a separator.
        overwrite: Whether to replace files that pointmend did not write. Inputs never are.
    """

    def __init__(self, output: str, overwrite: bool = False) -> None:
        self.path = Path(output)
        self.overwrite = overwrite
        is_named_as_file = self.path.suffix and not output.endswith(("/", os.sep))
        self.is_directory = _resolve_path(self.path).is_dir() or not is_named_as_file
        self._stem_counts = Counter[str]()
        self._record = OutputRecord(self.path if self.is_directory else None)
        self._input_ids: set[tuple[int, int]] = set()
        self._skipped_ids: set[tuple[int, int]] = set()

    @property
    def is_mesh_file(self) -> bool:
        """Whether the output is a file in a format that holds only meshes."""
        suffix = self.path.suffix.lower()
        return not self.is_directory and suffix in MESH_FORMATS and suffix not in WRITERS

    def protect_inputs(self, inputs: Iterable[Path], skipped: Iterable[Path] = ()) -> None:
        """Forbid writing to files, under any name or link.

        Args:
            inputs: Files that the run reads.
            skipped: Files that ``find_scans`` skipped. Results of earlier runs may be replaced.
        """
        self._input_ids |= _get_file_ids(inputs)
        self._skipped_ids |= _get_file_ids(skipped)

    def plan_jobs(self, scans: dict[Path, Path], writes_meshes: bool = False) -> list[FileJob]:
        """Assign an output file to each scan.

        Args:
            scans: From ``find_scans``.
            writes_meshes: Whether the results are meshes. A result in a directory keeps its scan's
                format if that can hold it, and is otherwise a PLY file.

        Returns:
            One job for each scan. The output paths are distinct and have passed ``check_writable``.
        """
        suffixes = MESH_FORMATS if writes_meshes else WRITERS
        if not self.is_directory:
            if check_format(self.path, {**WRITERS, **dict.fromkeys(MESH_FORMATS)}) not in suffixes:
                raise InputError(f"{self.path}: cannot hold a mesh; use {', '.join(MESH_FORMATS)}")
            if len(scans) > 1:
                raise InputError(f"{self.path}: {len(scans)} scans need a directory, not one file")

        jobs = []
        scans_by_output: dict[str, Path] = {}
        for scan, name in scans.items():
            output_path = self.path
            if self.is_directory:
                output_path /= name if name.suffix.lower() in suffixes else name.with_suffix(".ply")
            first_scan = scans_by_output.setdefault(
                str(_resolve_path(output_path)).casefold(), scan
            )
            if first_scan != scan:
                raise InputError(f"{first_scan} and {scan} would both be written to {output_path}")
            self.check_writable(output_path)
            jobs.append(FileJob(scan, output_path, str(name)))
        self._stem_counts = Counter(_get_stem_key(job.output_path) for job in jobs)
        return jobs

    def plan_table_path(self, output_path: Path) -> Path:
        """Choose the file for the table of a scene's objects.

        Args:
            output_path: The scene's result.

        Returns:
            A path beside it, which has passed ``check_writable``.
        """
        is_stem_shared = self._stem_counts[_get_stem_key(output_path)] > 1
        table_path = _list_table_paths(output_path)[is_stem_shared]
        self.check_writable(table_path)
        return table_path

    def check_writable(self, path: Path) -> None:
        """Raise ``InputError`` if writing a file would destroy an input or a foreign file.

        Args:
            path: The file to write.
        """
        file_ids = _get_file_ids([path])
        if file_ids & self._input_ids:
            raise InputError(f"{path}: is also an input; choose another output")
        if file_ids & self._skipped_ids and self._record.is_foreign(path):
            raise InputError(
                f"{path}: is among the inputs, and is not a recorded result of an earlier run; "
                "choose another output, or remove it"
            )
        if not self.overwrite:
            self._record.check_replaceable(path)

    def guard_writes(self) -> AbstractContextManager[None]:
        """Check and record every file that a block writes, just before that file appears.

        Returns:
            The context manager. It also covers files whose names a format derives.
        """

        def accept_file(path: Path, temporary_path: Path) -> None:
            self.check_writable(path)
            self._record.add_output(path, temporary_path)

        return intercept_writes(accept_file)

    def update_tables(self, output_path: Path, table_path: Path | None = None) -> None:
        """Associate a new result with its table, and delete the tables of the one it replaced.

        Args:
            output_path: The result that was just written.
            table_path: Its table, if it is a scene.
        """
        if table_path:
            self._record.add_output(table_path, table_path, label=output_path.name)
        for path in _list_table_paths(output_path):
            if path != table_path and self._is_stale_table(path, output_path):
                path.unlink()

    def _is_stale_table(self, path: Path, output_path: Path) -> bool:
        """Test for an unchanged table of ours that no result in another format still needs."""
        if not self._record.is_recorded(path) or _get_file_ids([path]) & self._input_ids:
            return False
        stem = path.name.removesuffix(_TABLE_SUFFIX)
        results = {path.with_name(stem + suffix) for suffix in (*WRITERS, *MESH_FORMATS)}
        return not any(
            result.exists() and self._record.is_recorded(path, result.name)
            for result in results - {output_path}
        )
