"""The base class of all LightningDataModules."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, ClassVar

import torch
from pytorch_lightning import LightningDataModule
from pytorch_lightning.plugins.environments import SLURMEnvironment
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler

from pointmend.data.augmentation import Augmentation
from pointmend.data.batch import Batch, Sample, SampleSpec, collate_samples
from pointmend.data.categories import get_category_name
from pointmend.data.conditions import describe_inputs
from pointmend.data.corruption import Corruption
from pointmend.data.dataset import CompletionDataset
from pointmend.data.labels import find_label_providers
from pointmend.data.loader import EpochSampler, LoaderPosition, TrainingLoader
from pointmend.data.origin import Origin, describe_origin
from pointmend.data.parallel import count_usable_cores, get_worker_options
from pointmend.data.replay import ReplayLoader
from pointmend.data.source import Source
from pointmend.errors import InputError, MissingDataError, check_integer
from pointmend.geometry.edges import EdgeLabeller
from pointmend.geometry.occlusion import Occlusion
from pointmend.metrics import PCN_CONVENTION, BenchmarkProtocol, Convention
from pointmend.networks import CompletionNetwork
from pointmend.networks.base import Labeller
from pointmend.networks.conditions import CATEGORY
from pointmend.utils.serialization import get_constructor_arguments, record_arguments

_SPLIT_ALIASES = {"valid": "val", "test_novel": "novel", "unseen": "novel"}
_SETTINGS_CLASSES = {
    "occlusion": Occlusion,
    "edges": EdgeLabeller,
    "augment": Augmentation,
    "corruption": Corruption,
}
_CollateFunction = Callable[[Sequence[Sample]], Batch]


# No field may hold a frozen dataclass: Lightning assigns to its fields in each spawned process.
@dataclass(eq=False, repr=False, kw_only=True)
class CompletionDataModule(LightningDataModule, ABC):
    """Base class of datasets. Its loaders yield ``Batch``, and need no ``setup`` call.

    A subclass implements ``source``.

    Args:
        batch_size: Samples in a batch of each process.
        global_batch_size: Samples in a batch of all processes together. It replaces
            ``batch_size``. In training, the number of processes must divide it.
        input_points: Scans are resampled to this size. None is the network's, or 2,048 without one.
        target_points: Training targets are random subsets of at most this size. None keeps all
            points, as validation and test targets always do.
        all_views: An epoch has every view of every shape, instead of one view of each.
        num_workers: Loader workers of each process. None gives 0 on a CPU, where training needs the
            cores. For a GPU it gives the process's part of the usable cores, less one.
        seed: Seed of the training order and resampling. Validation and test never depend on it.
        test_seed: Seed for resampling validation and test scans.
        occlusion: Make scans by cutting holes into the targets, instead of reading the dataset's.
        edges: Computes the edge labels of training targets, if a network requests them.
        augment: Augmentation of training samples.
        corruption: Corruption of the scans at test time. It applies to every split but ``"train"``,
            and never to ``val_dataloader``.
        categories: Names or quoted ids of the categories to keep. None keeps all.
        replay_repeats: Above 1, each training sample is used in this many steps, from a replay
            buffer on the device. The loader then draws that many times fewer samples.
        replay_capacity: Samples in the replay buffers of all processes together.

    Attributes:
        splits: Names of the splits that ``source`` can open.
        convention: How the benchmark averages and scales its scores.
        name: Its name in results and checkpoints: its value of ``data=``, or its class name.
        test_split: The split that ``Trainer.test`` and ``Trainer.predict`` use.
    """

    batch_size: int = 8
    global_batch_size: int | None = None
    input_points: int | None = None
    target_points: int | None = None
    all_views: bool = True
    num_workers: int | None = None
    seed: int = 0
    test_seed: int = 0
    occlusion: Occlusion | None = None
    edges: EdgeLabeller = field(default_factory=EdgeLabeller)
    augment: Augmentation | None = None
    corruption: Corruption | None = None
    categories: Sequence[str] | None = None
    replay_repeats: int = 1
    replay_capacity: int = 4096

    splits: ClassVar[tuple[str, ...]] = ("train", "val", "test")
    convention: ClassVar[Convention] = PCN_CONVENTION
    name = ""
    test_split = "test"

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.name = vars(cls).get("name") or cls.__name__
        if "__init__" in vars(cls):
            record_arguments(cls)

    def __post_init__(self) -> None:
        LightningDataModule.__init__(self)
        check_integer("batch_size", self.batch_size)
        for name in ("global_batch_size", "input_points", "target_points"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name))
        check_integer("num_workers", self.num_workers or 0, 0)
        check_integer("seed", self.seed, 0)
        check_integer("test_seed", self.test_seed, 0)
        check_integer("replay_repeats", self.replay_repeats)
        check_integer("replay_capacity", self.replay_capacity)
        for name, settings_class in _SETTINGS_CLASSES.items():
            _check_settings(name, getattr(self, name), settings_class)
        self.edges = self.edges or EdgeLabeller()
        self._sample_spec = SampleSpec(CompletionNetwork.input_points, CompletionNetwork.padding)
        self._loader_position = LoaderPosition()
        self._datasets: dict[str, CompletionDataset] = {}

    # What a subclass defines

    @abstractmethod
    def source(self, split: str) -> Source:
        """Open the shapes and scans of a split.

        Args:
            split: One of ``splits``.

        Returns:
            A new source. ``dataset`` calls this once for each split.
        """

    def notes(self) -> dict[str, Any]:
        """Describe the data beyond its name.

        Returns:
            Further entries for ``metrics.json``.
        """
        return {}

    def build_protocol(self, split: str) -> BenchmarkProtocol | None:
        """Return the benchmark's way to score a split without targets.

        Args:
            split: Name of the split.

        Returns:
            The protocol, or None if the benchmark has none.
        """
        return None

    def origin(self) -> Origin:
        """Describe the dataset for a checkpoint, so that it can be scored on the same data.

        Returns:
            The dataset's name and constructor arguments, as plain values.
        """
        return describe_origin(self.name, get_constructor_arguments(self) or {})

    # What a network needs

    def set_sample_spec(self, spec: SampleSpec) -> None:
        """Make all datasets, open or not, draw the samples that ``spec`` describes.

        Args:
            spec: Input size, padding and extras. Labels among the extras are cached now.
        """
        self._sample_spec = spec
        for split, dataset in self._datasets.items():
            self._apply_sample_spec(split, dataset)
        if spec.extras:
            self.dataset("train")

    def adapt_to(self, network: CompletionNetwork) -> None:
        """Resample scans for a network, and give it its conditions.

        Args:
            network: Provides the padding, and the input size unless ``input_points`` is set.
        """
        inputs = describe_inputs(network)
        if CATEGORY in inputs.conditions and not inputs.category_names:
            with suppress(MissingDataError):  # a source may give the indices itself
                inputs = inputs._replace(category_names=self.list_training_categories())
        self.set_sample_spec(
            replace(
                self._sample_spec,
                input_points=network.input_points,
                padding=network.padding,
                inputs=inputs,
            )
        )

    def list_training_categories(self) -> tuple[str, ...]:
        """Return the standard names of the training split's categories, in sorted order."""
        return tuple(map(get_category_name, self.dataset("train").categories))

    def request_extras(self, names: Collection[str]) -> None:
        """Add entries to the ``extras`` of later training batches.

        Args:
            names: Names of the entries. Those that the dataset cannot provide are skipped.
        """
        self.set_sample_spec(replace(self._sample_spec, extras=frozenset(names)))

    def labellers(self) -> dict[str, Labeller]:
        """Return the label functions that this dataset's arguments configure.

        Returns:
            By stage name, a function from complete clouds, ``(B, M, 3)``, to ``(B, K, 3)``.
        """
        return {name: provider.compute for name, provider in find_label_providers(self).items()}

    def _apply_sample_spec(self, split: str, dataset: CompletionDataset) -> None:
        """Configure one dataset for the current ``SampleSpec``."""
        spec = self._sample_spec
        dataset.input_points = self.input_points or spec.input_points
        dataset.padding = spec.padding
        dataset.inputs = spec.inputs
        if split != "train":
            return
        providers = find_label_providers(self)
        dataset.requested_extras = spec.extras - providers.keys()
        if dataset.source.varies:
            return  # cached labels would not match the targets, so the loss computes them
        for name, provider in providers.items():
            if name in spec.extras and name not in dataset.labels:
                dataset.labels[name] = provider.bind(dataset.source)

    # Datasets and loaders

    def dataset(self, split: str) -> CompletionDataset:
        """Return the dataset of a split, which is opened on first use.

        Args:
            split: One of ``splits``. ``"valid"`` means ``"val"``, and ``"test_novel"`` and
                ``"unseen"`` mean ``"novel"``.

        Returns:
            A torch dataset of ``Sample``.
        """
        split = _SPLIT_ALIASES.get(split, split)
        if split not in self.splits:
            raise MissingDataError(
                f"this dataset has no {split} split, only {', '.join(self.splits)}"
            )
        if split not in self._datasets:
            self._datasets[split] = self._build_dataset(split)
        return self._datasets[split]

    def _build_dataset(self, split: str) -> CompletionDataset:
        """Open a split. Only ``"train"`` is augmented, and depends on ``seed``."""
        source = self.source(split)
        if not source.shapes:
            raise MissingDataError(f"the {split} split has no shapes")
        if self.occlusion and not source.has_targets:
            raise InputError(f"occlusion needs complete shapes, and the {split} split has none")
        input_points = self._sample_spec.input_points
        dataset = CompletionDataset(source, input_points, self.occlusion, self.test_seed)
        if split == "train":
            dataset = replace(
                dataset,
                seed=self.seed,
                training=True,
                target_points=self.target_points,
                all_views=self.all_views,
                augment=self.augment,
            )
        else:
            dataset.corruption = self.corruption
        self._apply_sample_spec(split, dataset)
        return dataset

    def loader(self, split: str) -> DataLoader[Sample]:
        """Build a loader that does not shuffle.

        Args:
            split: Name of the split.

        Returns:
            A loader of ``Batch``. Under DDP, it yields this process's part of the split.
        """
        return self._build_sequential_loader(self.dataset(split), collate_samples)

    def _build_sequential_loader(
        self, dataset: CompletionDataset, collate: _CollateFunction
    ) -> DataLoader[Sample]:
        """Build a loader that yields this process's part of ``dataset`` in order."""
        world_size, rank = _get_world_size_and_rank()
        sampler = None
        if world_size > 1:
            sampler = DistributedSampler[int](dataset, world_size, rank, shuffle=False)
        batch_size = self.batch_size
        if self.global_batch_size is not None:
            # Scores do not depend on the batch size, so any number of processes is valid here.
            batch_size = max(1, self.global_batch_size // world_size)
        options = self._get_loader_options(collate, len(dataset) / (batch_size * world_size))
        return DataLoader(dataset, batch_size=batch_size, sampler=sampler, **options)

    def train_dataloader(self) -> DataLoader[Sample]:
        dataset = self.dataset("train")
        uses_replay = self.replay_repeats > 1
        collate: _CollateFunction = collate_samples
        if self._sample_spec.static_shapes or uses_replay:
            collate = dataset.build_static_collator()
        if getattr(self.trainer, "overfit_batches", 0):
            return self._build_sequential_loader(dataset, collate)
        world_size, rank = _get_world_size_and_rank()
        batch_size = self.get_local_batch_size(world_size)
        options = {
            "batch_size": batch_size,
            "sampler": EpochSampler(dataset, world_size, rank, shuffle=True, seed=self.seed),
            **self._get_loader_options(collate, len(dataset) / (batch_size * world_size)),
        }
        loader: TrainingLoader
        if uses_replay:
            loader = ReplayLoader(
                dataset, self.replay_repeats, self.replay_capacity, self._get_device(), **options
            )
        else:
            loader = TrainingLoader(dataset, **options)
        loader.position = self._loader_position
        return loader

    def val_dataloader(self) -> DataLoader[Sample]:
        dataset = self.dataset("val")
        if dataset.corruption:
            dataset = replace(dataset, corruption=None)
        return self._build_sequential_loader(dataset, collate_samples)

    def test_dataloader(self) -> DataLoader[Sample]:
        return self.loader(self.test_split)

    def predict_dataloader(self) -> DataLoader[Sample]:
        return self.test_dataloader()

    def get_local_batch_size(self, process_count: int) -> int:
        """Return the training batch size of each process.

        Args:
            process_count: The world size. It must divide ``global_batch_size``, if that is set.

        Returns:
            ``global_batch_size / process_count``, or ``batch_size``.
        """
        if self.global_batch_size is None:
            return self.batch_size
        if self.global_batch_size % process_count:
            raise InputError(
                f"global_batch_size={self.global_batch_size} is not divisible by {process_count} "
                "processes; change the number of devices, or set data.batch_size for each process"
            )
        return self.global_batch_size // process_count

    def _get_device(self) -> torch.device:
        """Return this process's device, which is the CPU without a Trainer."""
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

    def _get_loader_options(self, collate: _CollateFunction, batch_count: float) -> dict[str, Any]:
        """Return the ``DataLoader`` arguments for an epoch of ``batch_count`` batches."""
        worker_count = self.num_workers
        if worker_count is None:
            worker_count = min(self._count_default_workers(), math.ceil(batch_count))
        return {
            **get_worker_options(worker_count),
            "collate_fn": collate,
            "pin_memory": self._get_device().type == "cuda",
            "persistent_workers": worker_count > 0,
            "generator": torch.Generator(),  # so that iterating does not advance the global one
        }

    def _count_default_workers(self) -> int:
        """Return 0 on a CPU, and else this process's cores less one, and at least 1."""
        if self.trainer is None or self._get_device().type == "cpu":
            return 0
        core_count = count_usable_cores()
        cluster = getattr(self.trainer.strategy, "cluster_environment", None)
        if isinstance(cluster, SLURMEnvironment):  # srun has already divided the cores among tasks
            core_count = min(core_count, int(os.environ.get("SLURM_CPUS_PER_TASK", core_count)))
        else:
            core_count //= self.trainer.num_devices
        return max(1, core_count - 1)

    # The position is saved here too, because Lightning restores a loader's state too late if a
    # schedule has read the length of the run.

    def state_dict(self) -> dict[str, Any]:
        return asdict(self._loader_position)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._loader_position = LoaderPosition(**state_dict | {"resuming": True})


def _check_settings(name: str, value: object, settings_class: Any) -> None:
    """Raise ``InputError`` for a plain value in place of a ``settings_class``. False is None."""
    if value and isinstance(value, int | float | str | list | dict):
        keys = ", ".join(f"{name}.{item.name}" for item in fields(settings_class))
        class_name = settings_class.__name__
        article = "an" if class_name[0] in "AEIOU" else "a"
        raise InputError(f"{name} must be {article} {class_name}, got {value!r}; set any of {keys}")


def _get_world_size_and_rank() -> tuple[int, int]:
    """Return the size of the process group and this process's rank, or (1, 0) without a group."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_world_size(), distributed.get_rank()
    return 1, 0
