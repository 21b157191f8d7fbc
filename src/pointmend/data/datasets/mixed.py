"""``data=mixed``: the concatenation of several datasets."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from pointmend.data.module import CompletionDataModule
from pointmend.data.source import Drawn, Source, merge_extra_kinds
from pointmend.data.splits import select_categories
from pointmend.errors import InputError


class ConcatSource(Source):
    """The shapes of several sources, one source after another.

    Args:
        parts: The sources by name. The name prefixes the ids of its shapes.
    """

    def __init__(self, parts: Mapping[str, Source]) -> None:
        self.parts = list(parts.values())
        self.varies = any(part.varies for part in self.parts)
        self.extra_kinds = merge_extra_kinds(self.parts)
        self.extra_shapes = {
            name: shape for part in self.parts for name, shape in part.extra_shapes.items()
        }
        self.shapes = [
            shape._replace(id=f"{name}-{shape.id}")
            for name, part in parts.items()
            for shape in part.shapes
        ]
        self._shape_offsets = np.cumsum([0, *(len(part.shapes) for part in self.parts)])

    def _locate_shape(self, index: int) -> tuple[Source, int]:
        """Return the part that holds ``shapes[index]``, and the shape's index in that part."""
        part_index = int(self._shape_offsets.searchsorted(index, "right")) - 1
        return self.parts[part_index], index - int(self._shape_offsets[part_index])

    def fingerprint(self) -> object:
        return [part.fingerprint() for part in self.parts]

    def contents(self) -> object:
        return [part.contents() for part in self.parts]

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        part, index = self._locate_shape(number)
        return part.scan(index, view, rng)

    def complete(self, number: int) -> np.ndarray:
        part, index = self._locate_shape(number)
        return part.complete(index)

    def draw(
        self,
        number: int,
        view: int,
        rng: np.random.Generator,
        count: int | None,
        wanted: Collection[str],
    ) -> Drawn:
        part, index = self._locate_shape(number)
        return part.draw(index, view, rng, count, wanted)

    def draw_for_evaluation(
        self, index: int, view: int, rng: np.random.Generator, names: Collection[str]
    ) -> Drawn:
        part, part_index = self._locate_shape(index)
        return part.draw_for_evaluation(part_index, view, rng, names)

    def count_target_points(self, max_count: int | None) -> np.ndarray:
        return np.concatenate([part.count_target_points(max_count) for part in self.parts])

    def restore(self, number: int, points: np.ndarray) -> np.ndarray:
        part, index = self._locate_shape(number)
        return part.restore(index, points)


@dataclass(eq=False, repr=False)
class MixedDataModule(CompletionDataModule):
    """Several datasets, shuffled together. Each contributes in proportion to its size.

    The parts provide only shapes and scans. Batching, occlusion and augmentation use this module's
    arguments.

    Args:
        parts: The DataModules by name. All must have targets.
    """

    parts: Mapping[str, CompletionDataModule]

    name = "mixed"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.parts:
            raise InputError(f"parts must name at least one dataset, got {self.parts!r}")
        for name, part in self.parts.items():
            if not isinstance(part, CompletionDataModule):
                raise InputError(
                    f"parts.{name} must be a CompletionDataModule, got {type(part).__name__}"
                )
            if part.occlusion and not self.occlusion:
                raise InputError(
                    f"parts.{name} makes its scans by occlusion; set occlusion on the mixed dataset"
                )

    def source(self, split: str) -> Source:
        sources = {name: part.dataset(split).source for name, part in self.parts.items()}
        for name, source in sources.items():
            if not source.has_targets:
                raise InputError(f"parts.{name}: its {split} split has no targets")
        return select_categories(ConcatSource(sources), self.categories)
