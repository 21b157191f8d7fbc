"""Converting meshes or complete clouds to a training set for ``data=folder``."""

import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from io import BytesIO
from itertools import product
from pathlib import Path

import numpy as np
import torch

from pointmend import io
from pointmend.data.files import list_directory
from pointmend.data.parallel import map_in_processes
from pointmend.data.prepare.outputs import (
    MAX_EXAMPLE_COUNT,
    PreparationSummary,
    update_output_directory,
    wrap_write_errors,
)
from pointmend.data.prepare.shape_inputs import ShapeInput, find_shape_inputs
from pointmend.data.splits import HELD_OUT_FRACTION, SPLITS, assign_splits
from pointmend.errors import InputError, check_integer
from pointmend.geometry.edges import EdgeLabeller
from pointmend.geometry.surfaces import compute_surface_frame, sample_and_scan
from pointmend.utils.files import atomic_path

_MAX_POINT_COUNT = 1_000_000
_MAX_VIEW_COUNT = 100


@dataclass(frozen=True)
class _ShapeWriter:
    """Writes the files of each shape. Worker processes get a copy."""

    output_directory: Path
    point_count: int
    view_count: int
    up: str
    edge_labeler: EdgeLabeller

    def get_complete_path(self, item: ShapeInput) -> Path:
        """Return the file of a shape's complete cloud."""
        return self.output_directory / item.split / "complete" / f"{item.name}.npy"

    def list_paths(self, item: ShapeInput) -> list[Path]:
        """List the files of a shape's scans, edge points and complete cloud."""
        split_directory = self.output_directory / item.split
        scan_directory = split_directory / "partial" / item.name
        return [
            *(scan_directory / f"{view:02}.npy" for view in range(self.view_count)),
            split_directory / "edges" / f"{item.name}.npy",
            self.get_complete_path(item),
        ]

    def is_written(self, item: ShapeInput) -> bool:
        """Return whether all of a shape's files exist."""
        return all(path.is_file() for path in self.list_paths(item))

    def write_shape(self, item: ShapeInput) -> str | None:
        """Write one shape. If its input is invalid, return a message with the reason."""
        rng = np.random.default_rng(zlib.crc32(os.fsencode(item.name)))
        try:
            surface = item.read_surface(self.up)
            frame = compute_surface_frame(surface)
            surface = surface._replace(vertices=frame.enter(surface.vertices))
            complete, *scans = sample_and_scan(surface, self.point_count, self.view_count, rng)
        except ValueError as error:  # an unreadable file, or degenerate geometry
            location = str(item.path) if item.row is None else f"{item.path}, row {item.row}"
            cause = str(error).removeprefix(f"{item.path}: ")
            return f"{location}: {cause}"
        edge_mask = self.edge_labeler.label(torch.from_numpy(complete)[None])[0].numpy()
        clouds = [*scans, complete[edge_mask], complete]
        for path, cloud in zip(self.list_paths(item), clouds, strict=True):
            buffer = BytesIO()  # np.save to a file can miss that the disk is full
            np.save(buffer, cloud)
            with wrap_write_errors(self.output_directory), atomic_path(path) as temporary_path:
                temporary_path.write_bytes(buffer.getbuffer())
        return None


def prepare_shapes(
    source: Path,
    output_directory: Path,
    point_count: int = 16384,
    view_count: int = 8,
    up: str = "y",
    label_scheme: str | None = None,
    worker_count: int | None = None,
) -> PreparationSummary:
    """Normalize, sample, scan, edge-label and split every shape under ``source``.

    Only what is missing or outdated is written. The result does not depend on what an earlier run
    left in ``output_directory``.

    Args:
        source: A directory of meshes or complete clouds, whose subdirectories are categories, or
            an HDF5 stack of shapes.
        output_directory: Receives the dataset for ``data=folder``.
        point_count: Maximum number of points of each complete cloud.
        view_count: Number of virtual scans of each shape.
        up: The source's up axis.
        label_scheme: ``"part"`` or ``"pcn"`` names the labels of an HDF5 stack as ShapeNet-part or
            PCN does. None keeps their numbers.
        worker_count: Number of worker processes. None depends on the number of cores.

    Returns:
        What was written, kept, removed, moved and skipped.
    """
    check_integer("the number of points", point_count, 2, _MAX_POINT_COUNT)
    check_integer("the number of views", view_count, 1, _MAX_VIEW_COUNT)
    source = source.resolve()
    output_directory = output_directory.resolve()
    inputs, skipped = find_shape_inputs(source, output_directory, label_scheme)
    if not inputs:
        raise InputError(
            skipped[0] if len(skipped) == 1 else f"{source}: holds no meshes or point files"
        )
    inputs = _assign_input_splits(inputs)
    summary = PreparationSummary("folder", skipped=skipped)
    writer = _ShapeWriter(output_directory, point_count, view_count, up, EdgeLabeller())
    settings = {
        "points": point_count,
        "views": view_count,
        "up": up,
        "labels": label_scheme,
        "edges": asdict(writer.edge_labeler),
    }
    digests = {item.key: item.digest for item in inputs}
    existing_files = _find_existing_files(output_directory)

    with update_output_directory(output_directory, settings, digests, existing_files, summary):
        pending = [item for item in inputs if not writer.is_written(item)]
        results = map_in_processes(writer.write_shape, pending, "Preparing shapes", worker_count)
        failures = [message for message in results if message]
        summary.written = len(pending) - len(failures)
        summary.kept = len(inputs) - len(pending)
        summary.skipped += failures

    summary.removed, summary.moved = _count_removed_and_moved(existing_files, digests)
    written_inputs = [item for item in inputs if writer.get_complete_path(item).exists()]
    summary.examples = [
        (item.name, io.read_points(writer.get_complete_path(item)))
        for item in _select_examples(written_inputs)
    ]
    return summary


def _assign_input_splits(inputs: list[ShapeInput]) -> list[ShapeInput]:
    """Assign splits. Identical files get the same one, so that none leaks into the test split."""
    first_shape_by_digest = {item.digest: item.shape for item in reversed(inputs)}
    shapes = list(first_shape_by_digest.values())
    splits = assign_splits(shapes, HELD_OUT_FRACTION, HELD_OUT_FRACTION)
    split_by_digest = dict(zip(first_shape_by_digest, splits, strict=True))
    return [item._replace(split=split_by_digest[item.digest]) for item in inputs]


def _find_existing_files(output_directory: Path) -> dict[str, list[Path]]:
    """Find the files of earlier runs, finished or not, by ``ShapeInput.key``."""
    paths = defaultdict(list)
    for split, subdirectory in product(SPLITS, ("complete", "edges", "partial")):
        suffix = "" if subdirectory == "partial" else ".npy"  # a shape's scans form a directory
        for category in list_directory(output_directory / split / subdirectory):
            for entry in list_directory(Path(category.path)):
                key = f"{split}/{category.name}/{entry.name.removesuffix(suffix)}"
                paths[key].append(Path(entry.path))
    return paths


def _count_removed_and_moved(old_keys: Iterable[str], new_keys: Iterable[str]) -> tuple[int, int]:
    """Count the shapes that left the dataset, and those that changed their split."""
    old_key_by_name = {key.partition("/")[2]: key for key in old_keys}
    new_key_by_name = {key.partition("/")[2]: key for key in new_keys}
    removed_count = len(old_key_by_name.keys() - new_key_by_name.keys())
    moved_count = sum(
        new_key_by_name.get(name, key) != key for name, key in old_key_by_name.items()
    )
    return removed_count, moved_count


def _select_examples(inputs: list[ShapeInput]) -> list[ShapeInput]:
    """Select up to ``MAX_EXAMPLE_COUNT`` shapes, round-robin over the categories."""
    category_counts = Counter[str]()
    ranked = []
    for item in inputs:
        category_counts[item.shape.category] += 1
        ranked.append((category_counts[item.shape.category], item))
    ranked.sort(key=lambda pair: pair[0])
    return sorted(item for _, item in ranked[:MAX_EXAMPLE_COUNT])
