"""The base class of datasets that are read from disk."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from pointmend.data.files import ShapeFiles
from pointmend.data.module import CompletionDataModule
from pointmend.data.packed import PackedSource, ShapeReader, read_shape_files
from pointmend.data.source import Source
from pointmend.errors import MissingDataError


@dataclass(eq=False, repr=False)
class DiskDataModule(CompletionDataModule):
    """A dataset whose files are under ``root``.

    Args:
        root: The dataset's directory. ``~`` is expanded.

    Attributes:
        root_path: ``root`` as a ``Path``.
        expected_layout: The files that ``root`` must hold and where to download them, for error
            messages.
    """

    root: str | os.PathLike[str]

    expected_layout: ClassVar[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.root_path = Path(self.root).expanduser()
        self.root = self.root_path
        if not self.root_path.exists():
            raise self.make_missing_error("no such directory")

    def make_missing_error(self, cause: str) -> MissingDataError:
        """Create the error for files that are not under ``root``.

        Args:
            cause: What is missing.

        Returns:
            An error that names ``root``, ``cause``, the expected layout and its documentation.
        """
        return MissingDataError(
            f"{self.root}: {cause}; expected {self.expected_layout}; see docs/data.md#{self.name}"
        )

    def _pack_files(
        self,
        split_name: str,
        entries: Sequence[ShapeFiles],
        read_shape: ShapeReader = read_shape_files,
    ) -> Source:
        """Open ``entries`` through a cache that is keyed by ``root`` and ``split_name``."""
        return PackedSource((str(self.root_path.resolve()), split_name), entries, read_shape)

    def _set_expected_count(self, source: Source, benchmark_counts: Mapping[str, int]) -> None:
        """Set ``source.expected`` from the benchmark's number of shapes in each category."""
        present = {shape.category for shape in source.shapes}
        if present <= set(benchmark_counts):
            categories = benchmark_counts if self.categories is None else present
            source.expected = sum(benchmark_counts[category] for category in categories)
