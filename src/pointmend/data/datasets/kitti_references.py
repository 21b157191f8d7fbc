"""The complete cars against which KITTI's minimal matching distance (MMD) is computed."""

from pathlib import Path

from pointmend.data.datasets.folder import FolderDataModule, FolderSource
from pointmend.data.datasets.mixed import ConcatSource
from pointmend.data.datasets.pcn import PCNDataModule
from pointmend.data.datasets.shapenet12 import SHAPENET12_POINT_COUNT, LabeledCloudSource
from pointmend.data.files import find_pairs
from pointmend.data.source import Source
from pointmend.data.splits import select_categories
from pointmend.errors import InputError

_PCN_SPLIT_PATTERNS = {"train": "train", "val": "val*", "test": "test"}


def load_reference_cars(root: Path, all_splits: bool = False) -> Source:
    """Open the reference cars.

    Args:
        root: A ShapeNet-part HDF5 file, a PCN dataset, or a directory of complete cars.
        all_splits: Take the cars of every PCN split that exists, instead of only the first.

    Returns:
        The cars of the file, the cars of PCN, or every shape of the directory.
    """
    if root.is_file():
        return select_categories(LabeledCloudSource([root], SHAPENET12_POINT_COUNT), ["car"])
    splits = [
        split
        for split, pattern in _PCN_SPLIT_PATTERNS.items()
        if any(root.glob(f"{pattern}/complete")) or any(root.glob(f"{pattern}.lmdb"))
    ]
    if splits:
        cars = PCNDataModule(root, categories=["car"])
        if all_splits:
            return ConcatSource({split: cars.source(split) for split in splits})
        return cars.source(splits[0])
    entries = find_pairs(root, root / "partial", "car")
    if not entries:
        raise InputError(f"reference_root: {root} has no PCN split and no point files")
    return FolderSource(root, entries, FolderDataModule(root), virtual_view_count=0)
