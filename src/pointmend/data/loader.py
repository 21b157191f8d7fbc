"""The training loader, which tracks its position and can resume within an epoch."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, cast

from torch.utils.data import DataLoader, DistributedSampler

from pointmend.data.batch import Batch, Sample
from pointmend.errors import InputError


class EpochSampler(DistributedSampler[tuple[int, int]]):
    """A ``DistributedSampler`` that yields ``(index, epoch)``.

    The epoch travels with each index, so it also reaches the datasets of persistent workers.

    Attributes:
        start_offset: How many of this process's indices the next iteration skips.
    """

    start_offset = 0

    def __iter__(self) -> Iterator[tuple[int, int]]:
        indices = islice(super().__iter__(), self.start_offset, None)
        return iter([(cast(int, index), self.epoch) for index in indices])


@dataclass
class LoaderPosition:
    """The progress of a ``TrainingLoader``. Checkpoints store these fields by name.

    Attributes:
        epoch: Zero-based index of the current epoch.
        batches: Batches of that epoch that were already yielded.
        resuming: Whether the next iteration continues after those batches.
        global_batch_size: Samples in each of those batches over all processes. None before the
            first iteration, and in checkpoints that lack it.
    """

    epoch: int = 0
    batches: int = 0
    resuming: bool = False
    global_batch_size: int | None = None


class TrainingLoader(DataLoader[Sample]):
    """A ``DataLoader`` with an ``EpochSampler`` that can resume. It takes the same arguments.

    Attributes:
        position: Updated with each batch. An iteration starts from it if it is ``resuming``.
    """

    sampler: EpochSampler

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.position = LoaderPosition()

    def __iter__(self) -> Any:
        # As a generator, this starts when the first batch is requested, after Lightning has called
        # set_epoch.
        self._seek_position()
        for batch in self._iterate_batches():
            self.position.batches += 1
            yield batch
        if self.sampler.epoch == self.position.epoch:  # a plain loop never calls set_epoch
            self.sampler.epoch += 1

    def _iterate_batches(self) -> Iterator[Batch]:
        """Return the remaining batches of the epoch, from ``position``."""
        return super().__iter__()

    def _seek_position(self) -> None:
        """Make the sampler start at the stored position if resuming, and else at index 0."""
        sampler = self.sampler
        position = self.position
        if not position.resuming or position.epoch != sampler.epoch:
            position.epoch = sampler.epoch
            position.batches = 0
        global_batch_size = (self.batch_size or 1) * sampler.num_replicas
        stored_size = position.global_batch_size or global_batch_size
        consumed_samples = position.batches * stored_size
        is_within_epoch = 0 < consumed_samples < len(sampler) * sampler.num_replicas
        if is_within_epoch and stored_size != global_batch_size:
            raise InputError(
                f"the checkpoint stopped within an epoch at a global batch size of {stored_size}, "
                f"not {global_batch_size}; resume with global_batch_size={stored_size}"
            )
        sampler.start_offset = consumed_samples // sampler.num_replicas
        position.global_batch_size = global_batch_size
        position.resuming = False

    # Lightning treats a loader with these two methods as resumable.

    def state_dict(self) -> dict[str, Any]:
        return asdict(self.position)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self.position).update(state, resuming=True)
