"""``data=folder``: the user's pairs of scans and complete shapes, or complete shapes alone."""

import os
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from torch.utils.data import get_worker_info

from pointmend import io
from pointmend.data.cache import AppendArrays, CachedArrays, compute_digest
from pointmend.data.datasets.base import DiskDataModule
from pointmend.data.files import ShapeFiles, find_pairs, find_pairs_by_category
from pointmend.data.manifest import read_manifest
from pointmend.data.packed import PackedSource
from pointmend.data.parallel import map_in_processes
from pointmend.data.source import Drawn, Source
from pointmend.data.splits import HELD_OUT_FRACTION, SPLITS, assign_splits, select_categories
from pointmend.errors import InputError, check_choice, check_integer
from pointmend.geometry.edges import EdgeLabeller
from pointmend.geometry.frames import IDENTITY_FRAME
from pointmend.geometry.surfaces import compute_surface_frame, load_surface, sample_and_scan
from pointmend.io.conditions import CONDITION_SUFFIXES, read_condition_file
from pointmend.networks.conditions import get_attribute_name, read_point_input
from pointmend.structures.similarity import UPRIGHT_ROTATIONS
from pointmend.utils.error_context import prefix_input_errors
from pointmend.utils.files import NPY_HEADER_ERRORS

_MAX_SCAN_DISTANCE = 1  # median distance from the origin, in diagonals of the complete shape


def _read_canonical_clouds(
    entry: ShapeFiles,
    point_count: int,
    view_count: int,
    up: str,
    is_prepared: bool,
    attribute_name: str | None = None,
) -> list[np.ndarray]:
    """Return the complete cloud and its scans, each ``(N, 3)``, in the shape's canonical frame.

    With ``attribute_name``, that attribute of each scan file follows its coordinates.
    """
    complete_path = Path(str(entry.complete))
    surface = load_surface(complete_path, up)
    frame = IDENTITY_FRAME if is_prepared else compute_surface_frame(surface)
    surface = surface._replace(vertices=frame.enter(surface.vertices))
    rng = np.random.default_rng(zlib.crc32(os.fsencode(entry.id)))
    with io.wrap_read_errors(complete_path):
        clouds = [*sample_and_scan(surface, point_count, 0 if entry.scans else view_count, rng)]
    for scan_path in entry.scans:
        scan = frame.enter(io.read_points(scan_path) @ UPRIGHT_ROTATIONS[up].T)
        if np.median(np.abs(scan).max(1)) > _MAX_SCAN_DISTANCE:
            raise InputError(
                f"{scan_path}: lies far from {entry.complete}; a pair must share its coordinates"
            )
        if attribute_name:
            rotation = UPRIGHT_ROTATIONS[up].T @ frame.rotation
            with prefix_input_errors(scan_path):
                cloud = io.read_cloud(scan_path)
                scan = np.hstack([scan, read_point_input(cloud, attribute_name, rotation)])
        clouds.append(rng.permutation(scan)[:point_count] if len(scan) > point_count else scan)
    return clouds


def _read_scan_attributes(
    read_shape: Callable[..., list[np.ndarray]], attribute_name: str, entry: ShapeFiles
) -> list[np.ndarray]:
    """Return an attribute, ``(L, C)``, for the points that ``read_shape`` keeps of each scan."""
    if not entry.scans:
        raise InputError(
            f"{entry.complete}: has no scan file, and the network needs {attribute_name!r} from it"
        )
    _, *scans = read_shape(entry, attribute_name=attribute_name)
    return [scan[:, 3:].astype(np.float32) for scan in scans]


def _find_condition_file(complete_path: Path, root: Path, name: str) -> Path | None:
    """Find ``[<split>/]conditions/<name>/[<category>/]<id>.<suffix>`` for a shape.

    Args:
        complete_path: The shape's file, ``[<split>/][complete/][<category>/]<id>.<suffix>``.
        root: The dataset's directory.
        name: The name of the condition.

    Returns:
        The file, or None if the shape's split has no directory for this condition.

    Raises:
        InputError: The directory has no file for this shape.
    """
    parts = complete_path.relative_to(root).with_suffix("").parts
    for depth in (1, 0):  # with a directory for the split, and without
        directory = root.joinpath(*parts[:depth], "conditions", name)
        if directory.is_dir():
            break
    else:
        return None
    *categories, shape_id = parts[depth:]
    directory = directory.joinpath(*(part for part in categories if part not in ("complete", "gt")))
    for suffix in (*CONDITION_SUFFIXES, *map(str.upper, CONDITION_SUFFIXES)):
        path = directory / (shape_id + suffix)
        if path.is_file():
            return path
    raise InputError(
        f"{directory / shape_id}: no such file with a suffix of {', '.join(CONDITION_SUFFIXES)}"
    )


def _find_directory_entries(
    data_module: DiskDataModule, directory: Path, formats: Collection[str]
) -> list[ShapeFiles]:
    """Find the shapes in one split's directory, or in a root that has no split directories."""
    candidates = (directory / "complete", directory / "gt")
    complete_directory = next((path for path in candidates if path.is_dir()), directory)
    partial_directory = directory / "partial"
    has_scans = partial_directory.is_dir()
    if has_scans and complete_directory == directory:
        raise data_module.make_missing_error(f"{partial_directory} has no complete/ beside it")
    entries = [
        *find_pairs(complete_directory, partial_directory, "all", formats),
        *find_pairs_by_category(complete_directory, partial_directory, formats),
    ]
    for entry in entries:
        if has_scans and not entry.scans:
            raise InputError(f"{entry.complete}: has no scan under {partial_directory}")
    return entries


def _find_split_directories(root: Path) -> dict[str, Path]:
    """Return the directory of each split that has one. ``valid`` is accepted for ``val``."""
    directories = {split: root / split for split in SPLITS if (root / split).is_dir()}
    if (root / "valid").is_dir():
        directories.setdefault("val", root / "valid")
    return directories


def find_split_entries(
    data_module: DiskDataModule, split: str, formats: Collection[str] = io.READERS
) -> list[ShapeFiles]:
    """Find the files of one split of a user's directory.

    Without split directories, the validation and test splits are held out from all shapes. With
    them, only a missing validation split is held out, from the training shapes.

    Args:
        data_module: Provides the root directory.
        split: ``"train"``, ``"val"``, ``"test"`` or ``"all"``.
        formats: Accepted suffixes of the complete shapes.

    Returns:
        The files of each shape of the split.

    Raises:
        MissingDataError: If the split is empty.
    """
    root = data_module.root_path
    read_manifest(root)  # reports a partly prepared dataset as such, and not as a missing split
    directories = _find_split_directories(root)
    find_entries = partial(_find_directory_entries, data_module, formats=formats)
    if split == "all":
        entries = [entry for path in directories.values() or [root] for entry in find_entries(path)]
    elif (split == "test" and directories) or (split == "val" and "val" in directories):
        entries = find_entries(directories[split]) if split in directories else []
    else:
        entries = find_entries(root / "train" if directories else root)
        splits = assign_splits(
            [entry.to_shape() for entry in entries],
            val_fraction=0 if "val" in directories else HELD_OUT_FRACTION,
            test_fraction=0 if directories else HELD_OUT_FRACTION,
        )
        entries = [entry for entry, name in zip(entries, splits, strict=True) if name == split]
    if not entries:
        raise data_module.make_missing_error(
            f"no {split} shapes (a directory needs at least three to be split)"
        )
    return entries


class FolderSource(PackedSource):
    """One split of a user's directory, in the canonical frame.

    Args:
        split_path: Identifies the split's cache. It need not exist.
        entries: The files of each shape.
        data_module: Provides ``root``, ``complete_points`` and ``up``.
        virtual_view_count: Number of scans to generate for each shape that has none.
    """

    def __init__(
        self,
        split_path: Path,
        entries: Sequence[ShapeFiles],
        data_module: "FolderDataModule",
        virtual_view_count: int,
    ) -> None:
        manifest = read_manifest(data_module.root_path)
        self.is_prepared = manifest is not None
        self.up = data_module.up
        point_count = data_module.complete_points
        read_shape = partial(
            _read_canonical_clouds,
            point_count=point_count,
            view_count=virtual_view_count,
            up=self.up,
            is_prepared=self.is_prepared,
        )
        options = {"points": point_count, "views": virtual_view_count, "up": self.up}
        split_key = (str(split_path.resolve()), options)
        super().__init__(split_key, entries, read_shape, virtual_view_count)
        self._root = data_module.root_path
        self._entries = entries
        self._read_shape = read_shape
        self._view_offsets = np.cumsum([0, *(shape.views for shape in self.shapes)])
        self._attribute_caches: dict[str, CachedArrays] = {}
        self._complete_paths = [Path(str(entry.complete)) for entry in entries]
        # Stored edge points are not rotated on reading, so they are valid only for up="y".
        edge_settings = manifest.get("edges") if manifest and self.up == "y" else None
        self._stored_labeler = EdgeLabeller(**edge_settings) if edge_settings else None

    def draw(
        self,
        number: int,
        view: int,
        rng: np.random.Generator,
        count: int | None,
        wanted: Collection[str],
    ) -> Drawn:
        drawn = super().draw(number, view, rng, count, wanted)
        for name in wanted:
            path = _find_condition_file(self._complete_paths[number], self._root, name)
            if path is not None:
                drawn.extras[name] = read_condition_file(path)
            elif get_attribute_name(name) in self._attribute_names:
                scan_index = self._view_offsets[number] + view
                drawn.extras[name] = self._open_attribute_cache(name).read("values", scan_index)
        return drawn

    @cached_property
    def _attribute_names(self) -> set[str]:
        """The attributes of the first scan file."""
        path = next((path for entry in self._entries for path in entry.scans), None)
        return set() if path is None else set(io.read_cloud(path).attributes)

    def _open_attribute_cache(self, name: str) -> CachedArrays:
        """Return one attribute of all scans, which is packed when it is first needed."""

        def build_cache(append: AppendArrays) -> None:
            read_entry = partial(_read_scan_attributes, self._read_shape, name)
            worker_count = 0 if get_worker_info() else None  # a worker cannot have children
            for arrays in map_in_processes(read_entry, self._entries, name, worker_count):
                append("values", *arrays)

        if name not in self._attribute_caches:
            cache_name = f"{self.cache.path.parent.name}-{compute_digest(name)}"
            self._attribute_caches[name] = CachedArrays(
                cache_name, self.fingerprint(), build_cache, remove_stale=True
            )
        return self._attribute_caches[name]

    def stored_edges(self, number: int, labeller: EdgeLabeller) -> np.ndarray | None:
        *split_parts, _, category, file_name = self._complete_paths[number].parts
        path = Path(*split_parts, "edges", category, file_name)
        if labeller != self._stored_labeler or not path.is_file():
            return None
        with io.wrap_read_errors(path, *NPY_HEADER_ERRORS):
            return np.load(path)

    def restore(self, number: int, points: np.ndarray) -> np.ndarray:
        frame = IDENTITY_FRAME
        if not self.is_prepared:
            frame = compute_surface_frame(load_surface(self._complete_paths[number], self.up))
        return frame.leave(points) @ UPRIGHT_ROTATIONS[self.up]


@dataclass(eq=False, repr=False)
class FolderDataModule(DiskDataModule):
    """A directory of complete clouds or meshes, with optional partial scans.

    Each shape and its scans are transformed to the canonical frame, unless they are already in it.
    Without split directories, 10% of the shapes are held out for validation and 10% for testing.
    The split ``all`` has every shape.

    Args:
        root: The dataset's directory.
        complete_points: Meshes are sampled, and larger clouds subsampled, to this many points.
        views: Number of virtual scans of each training shape that has none. Other splits get one.
        up: The files' up axis.
    """

    complete_points: int = 16384
    views: int = 8
    up: str = "y"

    name = "folder"
    splits = (*SPLITS, "all")
    expected_layout = (
        "[<split>/]complete/[<category>/]<id>.<suffix> with optional scans under "
        "[<split>/]partial/, or a directory of complete clouds or meshes"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("complete_points", self.complete_points)
        check_integer("views", self.views)
        check_choice("up", self.up, UPRIGHT_ROTATIONS)

    def source(self, split: str) -> Source:
        entries = find_split_entries(self, split)
        view_count = self.views if split == "train" else 1
        source = FolderSource(self.root_path / split, entries, self, view_count)
        return select_categories(source, self.categories)
