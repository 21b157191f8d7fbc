"""The split lists of PoinTr's benchmarks, which share the clouds in ``shapenet_pc/``."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import ClassVar

from pointmend.data.datasets.base import DiskDataModule
from pointmend.data.files import read_lines
from pointmend.errors import check_choice

TEST_SPLITS = ("test", "novel")
VAL_FRACTION = 0.02


def parse_cloud_name(path: Path) -> tuple[str, str]:
    """Split the name of a file in ``shapenet_pc/``.

    Args:
        path: A file named ``<synset>-<id>.npy``. The id may contain hyphens.

    Returns:
        The synset and the id.
    """
    synset, _, shape_id = path.stem.partition("-")
    return synset, shape_id


@dataclass(eq=False, repr=False)
class ShapeNetListDataModule(DiskDataModule):
    """A benchmark on 55 categories of ShapeNet, or on 34 with 21 unseen ones as ``novel``.

    Args:
        root: The directory of ``shapenet_pc/`` and the split lists.
        subset: 55, or 34 to exclude the unseen categories from training.

    Attributes:
        list_directory_format: The name of a directory of lists, with ``{}`` for the subset.
    """

    subset: int = 55

    splits = ("train", "val", "test", "novel")
    list_directory_format: ClassVar[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("subset", self.subset, (55, 34))

    def _get_list_name(self, split: str) -> str:
        """Return the path below ``root`` of a split's list. ``"val"`` has that of ``"train"``."""
        directory = self.list_directory_format.format(
            "Unseen21" if split == "novel" else self.subset
        )
        return f"{directory}/{'test' if split in TEST_SPLITS else 'train'}.txt"

    def _list_cloud_paths(self, split: str) -> list[Path]:
        """Return the complete clouds that a split's list names, whether or not they exist."""
        list_name = self._get_list_name(split)
        if not (self.root_path / list_name).is_file():
            raise self.make_missing_error(f"no {list_name}")
        # A line may start with its directory. PureWindowsPath splits at both separators.
        names = (PureWindowsPath(line).name for line in read_lines(self.root_path / list_name))
        return [self.root_path / "shapenet_pc" / name for name in names]
