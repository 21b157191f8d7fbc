"""``data=torch``: the map-style torch datasets of other code, such as PoinTr's."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate

from pointmend.data.batch import check_cloud_shape, convert_to_entries
from pointmend.data.cache import compute_digest
from pointmend.data.categories import get_category_name
from pointmend.data.module import CompletionDataModule
from pointmend.data.origin import Origin, describe_origin
from pointmend.data.parallel import map_in_processes
from pointmend.data.source import EMPTY_CLOUD, Drawn, Shape, Source
from pointmend.data.splits import SPLITS, select_categories
from pointmend.errors import InputError, MissingDataError
from pointmend.geometry.resampling import resample_points
from pointmend.networks.conditions import CATEGORY
from pointmend.utils.global_rng import preserve_rng_state, seed_rngs
from pointmend.utils.serialization import serialize_value

_DEFAULT_CATEGORY = "all"
_SEED_COUNT = 2**32
_CPU = torch.device("cpu")


class TorchSource(Source):
    """The items of a torch dataset. It reads each of them once, to list their names and sizes.

    The global random number generators are seeded for each item, so a dataset's own augmentation
    is reproducible, and its test samples never change.

    Args:
        dataset: Has a length, and items that ``as_batch`` would accept once they are collated.
    """

    varies = True

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        summaries = list(map_in_processes(self._summarize_item, range(len(dataset)), "Indexing"))
        self.shapes = []
        occurrence_counts: Counter[Shape] = Counter()
        for shape, _ in summaries:
            # Some datasets list each view of a shape under the shape's id.
            suffix = f"#{occurrence_counts[shape]}" if occurrence_counts[shape] else ""
            self.shapes.append(shape._replace(id=shape.id + suffix))
            occurrence_counts[shape] += 1
        self._target_sizes = np.array([size for _, size in summaries])
        self.has_targets = bool(self._target_sizes.all())

    def _read_item(self, index: int, seed: int) -> dict[str, Any]:
        """Return the entries of an item, with its clouds as float32 arrays."""
        with preserve_rng_state(_CPU):
            seed_rngs(_CPU, seed)
            entries = convert_to_entries(self.dataset[index])
        for key in entries.keys() & {"partial", "complete"}:
            points = torch.as_tensor(entries[key], dtype=torch.float32)
            check_cloud_shape(f"{key} of item {index}", points, ())
            entries[key] = points.numpy(force=True)
        target_size = entries.get("complete_lengths")
        entries["complete"] = entries.get("complete", EMPTY_CLOUD)[:target_size, :3]
        return entries

    def _summarize_item(self, index: int) -> tuple[Shape, int]:
        """Return the name of an item, and the size of its target."""
        entries = self._read_item(index, seed=index)
        category = np.asarray(entries.get(CATEGORY, _DEFAULT_CATEGORY))
        category_name = str(category.item()) if category.size == 1 else _DEFAULT_CATEGORY
        shape_id = str(np.asarray(entries.get("model_id", index)).item())
        return Shape(get_category_name(category_name), shape_id), len(entries["complete"])

    def fingerprint(self) -> object:
        return compute_digest((self.shapes, self._target_sizes.tolist()))

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        return self._read_item(number, seed=number)["partial"]

    def complete(self, number: int) -> np.ndarray:
        return self._read_item(number, seed=number)["complete"]

    def count_target_points(self, max_count: int | None) -> np.ndarray:
        return self._target_sizes.clip(0, max_count)

    def draw(
        self,
        number: int,
        view: int,
        rng: np.random.Generator,
        count: int | None,
        wanted: Collection[str],
    ) -> Drawn:
        drawn = self._draw_item(number, int(rng.integers(_SEED_COUNT)), wanted)
        if count is None or count >= len(drawn.complete):
            return drawn
        return drawn._replace(complete=resample_points(drawn.complete, count, rng))

    def draw_for_evaluation(
        self, index: int, view: int, rng: np.random.Generator, names: Collection[str]
    ) -> Drawn:
        return self._draw_item(index, index, names)

    def _draw_item(self, index: int, seed: int, names: Collection[str]) -> Drawn:
        """Read an item with the entries ``names``, and with its category if that is a number."""
        entries = self._read_item(index, seed)
        extras = {name: np.asarray(entries[name]) for name in names if name in entries}
        if not isinstance(entries.get(CATEGORY, _DEFAULT_CATEGORY), str):
            extras[CATEGORY] = np.asarray(entries[CATEGORY])
        return Drawn(entries["partial"], entries["complete"], extras)


def _get_dataset(split: str, data: Any) -> Any:
    """Return a map-style dataset, or that of a loader which only batches it."""
    if isinstance(data, DataLoader):
        dataset = _get_dataset(split, data.dataset)
        is_plain = data.collate_fn is default_collate and data.batch_size is not None
        if not is_plain or len(data.sampler) != len(dataset):  # type: ignore[arg-type]
            raise InputError(
                f"{split}: this loader's collate_fn or sampler would be lost; pass its dataset, or "
                "give the loader to Trainer.fit or Trainer.test with a CompletionModule"
            )
        return dataset
    is_map_style = hasattr(data, "__getitem__") and hasattr(data, "__len__")
    if not is_map_style or isinstance(data, IterableDataset | str | dict):
        raise InputError(
            f"{split} must be a torch Dataset with a length, got {type(data).__name__}"
        )
    return data


@dataclass(eq=False, repr=False)
class TorchDataModule(CompletionDataModule):
    """Map-style torch datasets, with this library's resampling, batching and scoring.

    An item is ``(taxonomy_id, model_id, (partial, complete))``, ``(partial, complete)``, or a dict
    with ``partial``, ``complete``, and any ``category``, ``model_id`` and conditions. The clouds
    are used in their own frame.

    Args:
        train: The dataset of the training split, or a plain ``DataLoader`` of it.
        val: The same for validation.
        test: The same for testing.
    """

    train: Dataset | DataLoader | None = None
    val: Dataset | DataLoader | None = None
    test: Dataset | DataLoader | None = None

    def source(self, split: str) -> Source:
        data = getattr(self, split)
        if data is None:
            raise MissingDataError(f"this dataset has no {split} split; set data.{split}")
        return select_categories(TorchSource(_get_dataset(split, data)), self.categories)

    def origin(self) -> Origin:
        # The datasets are code and data, which a checkpoint does not store.
        names = [field.name for field in fields(self) if field.name not in SPLITS]
        arguments = {name: serialize_value(getattr(self, name)) for name in names}
        return describe_origin(self.name, arguments)
