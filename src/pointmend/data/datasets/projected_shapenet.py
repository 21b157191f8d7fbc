"""Projected-ShapeNet-55 and 34 (Yu et al., AdaPoinTr, TPAMI 2023)."""

from dataclasses import dataclass
from pathlib import Path

from pointmend.data.categories import get_category_name
from pointmend.data.datasets.shapenet_lists import (
    TEST_SPLITS,
    VAL_FRACTION,
    ShapeNetListDataModule,
    parse_cloud_name,
)
from pointmend.data.files import ShapeFiles, list_directory
from pointmend.data.source import Source
from pointmend.data.splits import select_categories, select_split
from pointmend.metrics import Convention

_TRAINING_VIEW_COUNT = 16
_TEST_VIEW_COUNT = 1


@dataclass(eq=False, repr=False)
class ProjectedShapeNetDataModule(ShapeNetListDataModule):
    """ShapeNet-55's shapes, at their stored scale, with scans from noisy depth images.

    Training has 16 views of each shape, and testing the first. 2% of the training shapes are held
    out for validation. The ``novel`` split has the 21 unseen categories.

    Args:
        root: The directory of ``shapenet_pc/``, ``projected_partial_noise/`` and the split lists.
        subset: 55, or 34 to exclude the unseen categories from training.
    """

    name = "projected_shapenet"
    convention = Convention("Projected-ShapeNet", l2_scale=1000)
    list_directory_format = "Projected_ShapeNet-{}_noise"
    expected_layout = (
        "shapenet_pc/<category>-<id>.npy, projected_partial_noise/<category>/<id>/models/<view>.pcd"
        " and Projected_ShapeNet-{55,34,Unseen21}_noise/{train,test}.txt, as "
        "github.com/yuxumin/PoinTr describes in DATASET.md"
    )

    def source(self, split: str) -> Source:
        is_test = split in TEST_SPLITS
        list_name = self._get_list_name(split)
        listed_paths = self._list_cloud_paths(split)
        view_count = _TEST_VIEW_COUNT if is_test else _TRAINING_VIEW_COUNT
        entries = [self._find_files(path, view_count) for path in listed_paths if path.is_file()]
        entries = [entry for entry in entries if entry.scans]
        if not entries:
            raise self.make_missing_error(f"no shape of {list_name} has a cloud and a scan")

        source = select_categories(self._pack_files(list_name, entries), self.categories)
        if not is_test:
            return select_split(source, split, VAL_FRACTION)
        if self.categories is None:
            source.expected = len(listed_paths)
        return source

    def _find_files(self, cloud_path: Path, view_count: int) -> ShapeFiles:
        """Pair a complete cloud with those of its first ``view_count`` scans that exist."""
        synset, shape_id = parse_cloud_name(cloud_path)
        directory = self.root_path / "projected_partial_noise" / synset / shape_id / "models"
        paths_by_name = {entry.name: entry.path for entry in list_directory(directory)}
        names = (f"{view}.pcd" for view in range(view_count))
        scans = [paths_by_name[name] for name in names if name in paths_by_name]
        return ShapeFiles(get_category_name(synset), shape_id, str(cloud_path), scans)
