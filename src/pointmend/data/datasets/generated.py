"""``data=generated``: procedural shapes, scanned by a virtual depth camera."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np
from tqdm import tqdm

from pointmend import structures, synthetic
from pointmend.data.cache import AppendArrays, CachedArrays
from pointmend.data.categories import resolve_categories
from pointmend.data.datasets.mesh_source import MeshSource
from pointmend.data.module import CompletionDataModule
from pointmend.data.source import Shape
from pointmend.errors import check_integer
from pointmend.structures import Mesh


@cache
def _hash_generator_code() -> int:
    """Hash the code that generates the shapes, so that a stale cache is never read."""
    paths = sorted(Path(synthetic.__file__).parent.rglob("*.py"))
    paths.append(Path(structures.mesh.__file__))
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))


def list_procedural_shapes(
    split: str, shape_count: int, categories: Sequence[str], view_count: int
) -> list[Shape]:
    """List shapes that cycle through ``categories``.

    Args:
        split: Name of the split, which prefixes the ids.
        shape_count: Number of shapes.
        categories: Category names.
        view_count: Number of scans of each shape.

    Returns:
        The shapes, whose ids count from 0 in each category.
    """
    shapes = []
    for index in range(shape_count):
        index_in_category, category_index = divmod(index, len(categories))
        shape_id = f"{split}-{index_in_category:05}"
        shapes.append(Shape(categories[category_index], shape_id, view_count))
    return shapes


class ProceduralSource(MeshSource):
    """A split of procedural meshes, each seeded by its category and id.

    Args:
        split: Name of the split, which prefixes the ids.
        shape_count: Number of shapes.
        categories: The shapes cycle through these categories.
        view_count: Number of scans of each shape.
        point_count: Number of points of each complete cloud.
    """

    def __init__(
        self,
        split: str,
        shape_count: int,
        categories: Sequence[str],
        view_count: int,
        point_count: int,
    ) -> None:
        shapes = list_procedural_shapes(split, shape_count, categories, view_count)
        super().__init__(shapes, point_count)
        self._cache_key = (_hash_generator_code(), shape_count, list(categories))

    def fingerprint(self) -> object:
        return type(self).__name__, self.shapes[0].id, self._cache_key, self.point_count

    def contents(self) -> object:
        # The config determines the shapes, and a new version of the code must not prevent resuming.
        return None


class GeneratedSource(ProceduralSource):
    """Procedural shapes whose meshes are cached. The arguments are those of ``ProceduralSource``.

    Clouds are not cached: they are far larger than the meshes, and sampling or scanning a mesh is
    about as fast as reading a cloud.
    """

    def __init__(
        self,
        split: str,
        shape_count: int,
        categories: Sequence[str],
        view_count: int,
        point_count: int,
    ) -> None:
        super().__init__(split, shape_count, categories, view_count, point_count)
        self._cache = CachedArrays(f"generated-{split}", self._cache_key, self._build_cache)

    def _build_cache(self, append: AppendArrays) -> None:
        """Generate and store every mesh."""
        for shape in tqdm(self.shapes, "Generating shapes", leave=False, disable=None):
            mesh = synthetic.generate_shape(shape.category, shape.id)
            append("vertices", mesh.vertices.astype(np.float32))
            append("faces", mesh.faces.astype(np.uint16))

    def get_mesh(self, index: int) -> Mesh:
        return Mesh(self._cache.read("vertices", index), self._cache.read("faces", index))


@dataclass(eq=False, repr=False)
class GeneratedDataModule(CompletionDataModule):
    """Seeded procedural shapes in PCN's frame, scale and eight categories.

    It needs no download. No shape is in two splits.

    Args:
        train_shapes: Number of training shapes.
        val_shapes: Number of validation shapes.
        test_shapes: Number of test shapes.
        views: Number of scans of each training shape. The other splits have one.
        complete_points: Number of points of each target.
    """

    train_shapes: int = 4096
    val_shapes: int = 128
    test_shapes: int = 256
    views: int = 8
    complete_points: int = 16384

    name = "generated"
    available_categories: ClassVar[Sequence[str]] = tuple(synthetic.FAMILIES)
    source_class: ClassVar[type[ProceduralSource]] = GeneratedSource

    def __post_init__(self) -> None:
        super().__post_init__()
        self._shape_counts = {
            "train": self.train_shapes,
            "val": self.val_shapes,
            "test": self.test_shapes,
        }
        for split, shape_count in self._shape_counts.items():
            check_integer(f"{split}_shapes", shape_count)
        check_integer("views", self.views)
        check_integer("complete_points", self.complete_points)
        self._category_names = resolve_categories(self.categories, self.available_categories)

    def source(self, split: str) -> ProceduralSource:
        view_count = self.views if split == "train" else 1
        return self.source_class(
            split, self._shape_counts[split], self._category_names, view_count, self.complete_points
        )
