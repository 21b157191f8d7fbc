"""Samples and batches, and the conversion of other loaders' batches."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointmend.errors import InputError
from pointmend.geometry.resampling import Padding

_PARTIAL_KEYS = ("partial", "partial_cloud", "input")
_COMPLETE_KEYS = ("complete", "gt", "gtcloud", "target")
_UNKNOWN_INDEX = -1
# A cloud with at most this many points, and more channels than points, is taken as transposed.
_MAX_TRANSPOSED_CHANNELS = 9


class InputSpec(NamedTuple):
    """What a network needs besides coordinates. ``CompletionNetwork`` explains the fields."""

    conditions: tuple[str, ...] = ()
    input_attributes: tuple[str, ...] = ()
    category_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class SampleSpec:
    """What a network and its loss need of the samples that a DataModule draws.

    Attributes:
        input_points: Scans are resampled to this size, unless the DataModule sets its own.
        padding: How a smaller scan is padded to that size.
        extras: Names of the optional entries of ``Batch.extras`` that training uses.
        static_shapes: Whether all full training batches must have the same tensor shapes, as CUDA
            graphs and ``torch.compile`` need. See ``StaticCollator``.
        inputs: What the network needs besides coordinates, in every split.
    """

    input_points: int
    padding: Padding
    extras: frozenset[str] = frozenset()
    static_shapes: bool = False
    inputs: InputSpec = field(default_factory=InputSpec)


class Sample(NamedTuple):
    """One item of a dataset. ``Batch`` explains the fields."""

    partial: np.ndarray  # (N, C), with xyz first
    complete: np.ndarray  # (M, 3)
    scan: np.ndarray  # (L, 3)
    number: int
    category: int
    extras: dict[str, np.ndarray]  # each of a fixed shape; see Source.extra_kinds
    conditions: Mapping[str, np.ndarray] | None = None  # extras that keep their dtype


class Batch(NamedTuple):
    """What every DataModule yields.

    Attributes:
        partial: The scans, resampled to the network's input size, ``(B, N, 3)``. Any further
            channels follow xyz.
        complete: The targets, padded by repeating their points, ``(B, M, 3)``.
        complete_lengths: Valid points of each target, ``(B,)``. 0 in a split without targets.
        scan: The unchanged scans, padded by repeating their points, ``(B, L, 3)``. In a training
            batch with static shapes, it equals ``partial``.
        scan_lengths: Valid points of each scan, ``(B,)``.
        number: Index of each shape in its split, ``(B,)``, or -1 if it is unknown.
        category: Indices into the split's sorted category names, ``(B,)``, or -1.
        extras: The network's conditions and the loader's other entries by name, with NaN for a
            sample that lacks one.
        padded: Whether any target is padded. Reading that from the lengths would cause a
            host-device synchronization.
    """

    partial: Tensor
    complete: Tensor
    complete_lengths: Tensor
    scan: Tensor
    scan_lengths: Tensor
    number: Tensor
    category: Tensor
    extras: dict[str, Any]
    padded: bool

    @property
    def target_lengths(self) -> Tensor | None:
        """``complete_lengths`` as losses and ``ops`` take them: None if no target is padded."""
        return self.complete_lengths if self.padded else None


def pad_and_stack_clouds(clouds: Sequence[np.ndarray], min_size: int = 0) -> tuple[Tensor, Tensor]:
    """Stack clouds of different sizes, and pad the smaller ones by repeating their points.

    Args:
        clouds: B clouds, each ``(N_i, C)``.
        min_size: All clouds are padded to at least this size.

    Returns:
        The points as float32, ``(B, max(min_size, N_i), C)``, and the sizes ``N_i``, ``(B,)``.
    """
    lengths = [len(cloud) for cloud in clouds]
    stacked = np.empty((len(clouds), max(min_size, *lengths), clouds[0].shape[1]), np.float32)
    for padded, cloud in zip(stacked, clouds, strict=True):
        padded[:] = cloud if len(cloud) == len(padded) else np.resize(cloud, padded.shape)
    return torch.from_numpy(stacked), torch.tensor(lengths)


def collate_samples(samples: Sequence[Sample], min_target_size: int = 0) -> Batch:
    """Combine samples into a batch. This is the default ``collate_fn`` of the loaders.

    Args:
        samples: B samples, whose targets and scans may differ in size.
        min_target_size: The targets are padded to at least this size.

    Returns:
        The batch, on the CPU.
    """
    partials, targets, scans, shape_indices, categories, extras, conditions = zip(
        *samples, strict=True
    )
    partial, _ = pad_and_stack_clouds(partials)
    complete, complete_lengths = pad_and_stack_clouds(targets, min_target_size)
    scan, scan_lengths = pad_and_stack_clouds(scans)
    entries: dict[str, Any] = {
        name: _stack_extra(extras, name) for name in sorted(set().union(*extras))
    }
    for name in conditions[0] or ():
        entries[name] = _stack_condition(name, [values[name] for values in conditions])
    return Batch(
        partial=partial,
        complete=complete,
        complete_lengths=complete_lengths,
        scan=scan,
        scan_lengths=scan_lengths,
        number=torch.tensor(shape_indices),
        category=torch.tensor(categories),
        extras=entries,
        padded=any(len(target) < complete.shape[1] for target in targets),
    )


@dataclass(frozen=True)
class StaticCollator:
    """A ``collate_fn`` whose batches of one split differ in shape only by their batch size.

    The unchanged scans vary in size and training does not read them, so ``partial`` replaces them.

    Attributes:
        target_size: The size of the split's largest target, to which all are padded.
        has_smaller_targets: Whether any target of the split is smaller. ``Batch.padded`` is then
            true in every batch.
        extra_shapes: The extras that every batch has, with their shapes in one sample.
    """

    target_size: int
    has_smaller_targets: bool
    extra_shapes: Mapping[str, tuple[int, ...]]

    def __call__(self, samples: Sequence[Sample]) -> Batch:
        missing = {name: np.full(shape, np.nan) for name, shape in self.extra_shapes.items()}
        samples = [
            sample._replace(scan=sample.partial[:, :3], extras=missing | sample.extras)
            for sample in samples
        ]
        batch = collate_samples(samples, self.target_size)
        return batch._replace(padded=batch.padded or self.has_smaller_targets)


def _stack_extra(extras_by_sample: Sequence[Mapping[str, np.ndarray]], name: str) -> Tensor:
    """Stack one extra as float32, ``(B, ...)``, with NaN for the samples that lack it."""
    shape = next(extras[name].shape for extras in extras_by_sample if name in extras)
    missing = np.full(shape, np.nan)
    values = [extras.get(name, missing) for extras in extras_by_sample]
    _check_equal_shapes(name, values)
    return torch.from_numpy(np.stack(values, dtype=np.float32))


def _check_equal_shapes(name: str, values: Sequence[np.ndarray]) -> None:
    """Raise ``InputError`` if the extra ``name`` differs in shape between samples."""
    shapes = sorted({value.shape for value in values})
    if len(shapes) > 1:
        raise InputError(
            f"the extra {name!r} has the shapes {shapes[0]} and {shapes[1]}; only an input of the "
            "network with a row for each point of the scan, (L, C), may differ between samples"
        )


def _stack_condition(name: str, values: Sequence[np.ndarray]) -> Tensor | list[str]:
    """Stack one condition, ``(B, ...)``. Floats become float32, and strings a list."""
    _check_equal_shapes(name, values)
    stacked = np.stack(values)
    if stacked.dtype.kind == "U":
        return stacked.tolist()
    tensor = torch.from_numpy(stacked)
    return tensor.float() if tensor.is_floating_point() else tensor


def as_batch(batch: object, dtype: torch.dtype = torch.float32) -> Batch:
    """Convert the batch of any supported loader to a ``Batch``.

    Args:
        batch: A ``Batch``; a pair ``(partial, complete)``; a dict with those keys; ``partial``
            alone; or PoinTr's ``(taxonomy_ids, model_ids, clouds)`` with any of those. The clouds
            are tensors, ``(B, N, 3)`` and ``(B, M, 3)``, and may have further channels. A dict may
            also have ``complete_lengths``, ``number`` and ``category``, each ``(B,)``.
            ``category`` and its other entries become ``extras``.
        dtype: The clouds are converted to this. Of a ``Batch``, only ``partial`` is.

    Returns:
        The batch. Without targets, ``complete`` is ``(B, 0, 3)``. Only ``partial`` keeps its
        further channels.
    """
    if isinstance(batch, Batch):
        return batch._replace(partial=batch.partial.to(dtype))
    entries = convert_to_entries(batch)
    partial = _pop_clouds(entries, "partial", dtype)
    scan = partial[..., :3]
    complete = _pop_clouds(entries, "complete", dtype) if "complete" in entries else scan[:, :0]
    is_padded = "complete_lengths" in entries

    def pop_integers(key: str, default: int) -> Tensor:
        if isinstance(entries.get(key), Tensor):
            return entries.pop(key).reshape(-1).long()
        return torch.full((len(partial),), default, device=partial.device)

    return Batch(
        partial=partial,
        complete=complete[..., :3],
        complete_lengths=pop_integers("complete_lengths", complete.shape[1]),
        scan=scan,
        scan_lengths=pop_integers("scan_lengths", partial.shape[1]),
        number=pop_integers("number", _UNKNOWN_INDEX),
        category=_label_categories(entries, partial),
        extras=entries,
        padded=is_padded,
    )


def convert_to_entries(item: object) -> dict[str, Any]:
    """Name the parts of another loader's batch, or of one item of its dataset.

    Args:
        item: Anything that ``as_batch`` accepts, except a ``Batch``.

    Returns:
        A new dict with ``partial``, with ``complete`` if there are targets, and with all other
        entries. PoinTr's ids are ``taxonomy_id``, which is also ``category``, and ``model_id``.
    """
    match item:
        case Tensor() | np.ndarray():
            return {"partial": item}
        case [taxonomy_id, model_id, clouds] if _is_id(taxonomy_id) and _is_id(model_id):
            ids = {"taxonomy_id": taxonomy_id, "category": taxonomy_id, "model_id": model_id}
            return ids | convert_to_entries(clouds)
        case [partial]:
            return {"partial": partial}
        case [partial, complete]:
            return {"partial": partial, "complete": complete}
        case Mapping() if any(key in item for key in _PARTIAL_KEYS):
            entries = dict(item)
            for name, keys in (("partial", _PARTIAL_KEYS), ("complete", _COMPLETE_KEYS)):
                present_keys = [key for key in keys if key in entries]
                if present_keys:
                    entries[name] = entries.pop(present_keys[0])
            return entries
    actual = f"the keys {list(item)}" if isinstance(item, Mapping) else type(item).__name__
    raise InputError(
        "a batch must be (partial, complete), (taxonomy_id, model_id, (partial, complete)) or a "
        f"dict with partial and complete, got {actual}"
    )


def _is_id(value: object) -> bool:
    """Return whether ``value`` can be one id or a batch of them, as opposed to points."""
    return getattr(value, "ndim", 0) <= 1


def check_cloud_shape(name: str, points: Any, leading_dimensions: tuple[str, ...]) -> None:
    """Raise ``InputError`` unless clouds have a row for each point, with at least three channels.

    Args:
        name: Starts the message.
        points: Should be a tensor, ``(..., N, C)``.
        leading_dimensions: Names of the dimensions before the points.
    """
    shape = tuple(points.shape) if isinstance(points, Tensor) else ()
    if len(shape) == len(leading_dimensions) + 2:
        point_count, channel_count = shape[-2:]
        is_transposed = 3 <= point_count <= _MAX_TRANSPOSED_CHANNELS and channel_count > point_count
        if channel_count >= 3 and not is_transposed:
            return
    raise InputError(
        f"{name} must be a tensor of shape ({', '.join([*leading_dimensions, 'N', '3'])}), with "
        f"any further channels after xyz, got {shape or type(points).__name__}"
    )


def _pop_clouds(entries: dict[str, Any], key: str, dtype: torch.dtype) -> Tensor:
    """Remove and return the clouds, ``(B, N, C)``, under ``key``."""
    points = entries.pop(key)
    check_cloud_shape(f"a batch's {key}", points, ("B",))
    return points.to(dtype)


def _label_categories(entries: Mapping[str, Any], partial: Tensor) -> Tensor:
    """Return integers, ``(B,)``, that group the scans ``partial`` by category, or -1 for each."""
    category = entries.get("category")
    if isinstance(category, Tensor) and category.numel() == len(partial):
        return category.reshape(-1).long()
    if isinstance(entries.get("taxonomy_id"), Sequence):
        # A hash is the same in every batch and process, without a list of all categories.
        hashes = [zlib.crc32(str(name).encode()) for name in entries["taxonomy_id"]]
        return torch.tensor(hashes).to(partial.device, non_blocking=True)
    return torch.full((len(partial),), _UNKNOWN_INDEX, device=partial.device)
