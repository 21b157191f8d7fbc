"""A training loader that reuses each sample, from a replay buffer on the device.

Workers draw the samples of consecutive epochs as one stream, in chunks of one batch. The buffer is
a ring of the latest chunks, and takes a new one every ``repeats`` steps. Each of those steps reads
its rows at other, fixed offsets from the oldest chunk. So every sample is used exactly ``repeats``
times, with other samples each time, and a batch depends only on the seed and the step.
"""

from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from pointmend.data.batch import Batch, Sample
from pointmend.data.loader import EpochSampler, TrainingLoader
from pointmend.errors import InputError

_STORED_FIELDS = ("partial", "complete", "complete_lengths", "scan_lengths", "number", "category")


def _list_tensors(batch: Batch) -> dict[str, Tensor]:
    """Return the tensors of a batch by name, without ``scan``, which equals ``partial``."""
    fields = {name: getattr(batch, name) for name in _STORED_FIELDS}
    return fields | {f"extras.{name}": values for name, values in batch.extras.items()}


def _describe_layout(batch: Batch) -> dict[str, object]:
    """Return the shape of each tensor in one sample, and the ``padded`` flag."""
    shapes = {name: tuple(tensor.shape[1:]) for name, tensor in _list_tensors(batch).items()}
    return {**shapes, "padded": batch.padded}


class ReplayBuffer:
    """Preallocated storage for samples of one layout.

    Args:
        template: A batch with static shapes, as from ``StaticCollator``.
        capacity: Number of samples.
        device: Where they are stored.
    """

    def __init__(self, template: Batch, capacity: int, device: torch.device) -> None:
        for name, values in template.extras.items():
            if not isinstance(values, Tensor):
                raise InputError(f"data.replay_repeats stores only numbers, and {name} is text")
        self._layout = _describe_layout(template)
        self._extra_names = list(template.extras)
        self._is_padded = template.padded
        self._tensors = {
            name: tensor.new_empty((capacity, *tensor.shape[1:]), device=device)
            for name, tensor in _list_tensors(template).items()
        }

    def write(self, start: int, batch: Batch) -> None:
        """Overwrite consecutive samples, without a host-device synchronization.

        Args:
            start: Index of the first sample.
            batch: The new samples.

        Raises:
            InputError: If the batch's layout is not that of ``template``.
        """
        layout = _describe_layout(batch)
        for name in layout | self._layout:
            if layout.get(name) != self._layout.get(name):
                raise InputError(
                    f"data.replay_repeats needs samples of fixed shapes, but {name} was "
                    f"{self._layout.get(name)} and then {layout.get(name)}; define extra_shapes "
                    "and count_target_points on the Source"
                )
        for name, tensor in _list_tensors(batch).items():
            self._tensors[name][start : start + len(tensor)].copy_(tensor, non_blocking=True)

    def read(self, indices: Tensor) -> Batch:
        """Copy samples into a new batch.

        Args:
            indices: Indices of the samples, ``(B,)``, on the buffer's device.

        Returns:
            The batch, on that device.
        """
        rows = {name: tensor.index_select(0, indices) for name, tensor in self._tensors.items()}
        extras = {name: rows.pop(f"extras.{name}") for name in self._extra_names}
        return Batch(**rows, scan=rows["partial"][..., :3], extras=extras, padded=self._is_padded)


def _generate_sample_keys(sampler: EpochSampler, start: int) -> Iterator[tuple[int, int]]:
    """Return one process's part of the endless ``(index, epoch)`` stream, from sample ``start``."""
    dataset = sampler.dataset
    first_epoch, offset = divmod(start, len(dataset))  # type: ignore[arg-type]
    global_sampler = EpochSampler(dataset, num_replicas=1, rank=0, seed=sampler.seed)

    def list_epoch_keys(epoch: int) -> Iterator[tuple[int, int]]:
        global_sampler.set_epoch(epoch)
        return iter(global_sampler)

    keys = chain.from_iterable(map(list_epoch_keys, count(first_epoch)))
    return islice(keys, offset + sampler.rank, None, sampler.num_replicas)


class ReplayLoader(TrainingLoader):
    """A ``TrainingLoader`` that yields full batches on ``device``, and each sample repeatedly.

    An epoch has as many steps as without replay. The buffer is filled before the first step, and
    again after resuming, so checkpoints do not store it.

    Args:
        dataset: The training samples.
        repeats: Number of steps that use each sample.
        capacity: Samples in the buffers of all processes together. It is rounded down to whole
            batches, of which there must be at least ``repeats``.
        device: The device of the buffer and the batches.
        **options: Arguments of ``DataLoader``, with ``batch_size``, an ``EpochSampler``, and a
            ``StaticCollator``.
    """

    def __init__(
        self,
        dataset: Dataset[Sample],
        repeats: int,
        capacity: int,
        device: torch.device,
        **options: Any,
    ) -> None:
        super().__init__(dataset, **options)
        self._options = options
        self._repeats = repeats
        self._device = device
        self._chunk_size: int = options["batch_size"]
        self._global_batch_size = self._chunk_size * self.sampler.num_replicas
        self._chunk_count = capacity // self._global_batch_size
        if self._chunk_count < repeats:
            raise InputError(
                f"data.replay_capacity must be at least {repeats * self._global_batch_size}, which "
                f"is replay_repeats={repeats} times the global batch size of "
                f"{self._global_batch_size}, got {capacity}"
            )
        self._buffer: ReplayBuffer | None = None
        self._next_chunk = 0

    def _sample_read_offsets(self) -> Tensor:
        """Return the rows that each repeat reads, counted from the oldest, ``(repeats, B)``."""
        sampler = self.sampler
        # Each repeat reads its own section of the ring, which spreads a sample's uses over time.
        bounds = np.arange(self._repeats + 1)[:, None] * self._chunk_count // self._repeats
        rng = np.random.default_rng(sampler.seed)
        chunks = rng.integers(bounds[:-1], bounds[1:], (self._repeats, self._global_batch_size))
        local_chunks = chunks[:, sampler.rank :: sampler.num_replicas]
        offsets = local_chunks * self._chunk_size + np.arange(self._chunk_size)
        return torch.as_tensor(offsets, device=self._device)

    def _fill_buffer(self, oldest_chunk: int) -> ReplayBuffer:
        """Load chunks until the ring holds those from ``oldest_chunk`` on."""
        end_chunk = oldest_chunk + self._chunk_count
        # Lightning stops the workers of DataLoader._iterator, and resets it, when training ends.
        if self._iterator is None or not oldest_chunk <= self._next_chunk <= end_chunk:
            keys = _generate_sample_keys(self.sampler, oldest_chunk * self._global_batch_size)
            options: dict[str, Any] = {
                **self._options,
                "sampler": keys,
                "persistent_workers": False,
            }
            self._iterator = iter(DataLoader(self.dataset, **options))
            self._next_chunk = oldest_chunk
        while self._next_chunk < end_chunk:
            chunk = next(self._iterator)
            if self._buffer is None:
                capacity = self._chunk_count * self._chunk_size
                self._buffer = ReplayBuffer(chunk, capacity, self._device)
            self._buffer.write(self._next_chunk % self._chunk_count * self._chunk_size, chunk)
            self._next_chunk += 1
        assert self._buffer is not None
        return self._buffer

    def _iterate_batches(self) -> Iterator[Batch]:
        offsets = self._sample_read_offsets()
        capacity = self._chunk_count * self._chunk_size
        epoch_start = self.position.epoch * len(self)
        for step in range(epoch_start + self.position.batches, epoch_start + len(self)):
            oldest_chunk, repeat = divmod(step, self._repeats)
            buffer = self._fill_buffer(oldest_chunk)
            yield buffer.read((offsets[repeat] + oldest_chunk * self._chunk_size) % capacity)
