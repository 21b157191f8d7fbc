"""Reproducible scores for networks that draw random numbers in evaluation mode."""

import zlib
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from pointmend.data import Batch
from pointmend.utils.global_rng import preserve_rng_state, seed_rngs, serialize_rng_state


def call_reproducibly[Result](
    function: Callable[[Batch], Result], batch: Batch, call_count: int = 1
) -> list[Result]:
    """Call ``function`` so that a sample's result depends on neither its batch nor earlier draws.

    A deterministic function runs once. One that draws from a global generator runs again on each
    sample alone, seeded by that sample's input points.

    Args:
        function: Processes a batch of any size.
        batch: The samples.
        call_count: Results for each sample. The first ones do not depend on this count.

    Returns:
        For each call in turn: one result for the whole batch, or one for each sample.
    """
    device = batch.partial.device
    with preserve_rng_state(device):
        initial_state = serialize_rng_state(device)
        result = function(batch)
        if serialize_rng_state(device) == initial_state:
            # It may still have a generator of its own.
            return [result, *(function(batch) for _ in range(call_count - 1))]
        results_by_sample = []
        for index, partial in enumerate(batch.partial.detach().float().cpu().numpy()):
            seed_rngs(device, zlib.crc32(partial.tobytes()))
            sample = _select_sample(batch, index)
            results_by_sample.append([function(sample) for _ in range(call_count)])
        return list(chain.from_iterable(zip(*results_by_sample, strict=True)))


def predict_reproducibly(
    predict: Callable[[Batch], Tensor], batch: Batch, completion_count: int | None = None
) -> Tensor:
    """Predict points through ``call_reproducibly``.

    Args:
        predict: Maps a batch to points, ``(B, M, 3)``.
        batch: The samples to predict.
        completion_count: The number K of predictions for each sample.

    Returns:
        The points, ``(B, K, M, 3)``, or ``(B, M, 3)`` if ``completion_count`` is None.
    """
    points = torch.cat(call_reproducibly(predict, batch, completion_count or 1))
    if completion_count is None:
        return points
    return points.unflatten(0, (completion_count, -1)).transpose(0, 1)


def _select_sample(batch: Batch, index: int) -> Batch:
    """Return sample ``index`` as a batch of size 1."""

    def is_batched(value: object) -> bool:
        return isinstance(value, Tensor) and value.shape[:1] == batch.partial.shape[:1]

    def select(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: select(item) for name, item in value.items()}
        if isinstance(value, list | tuple) and all(map(is_batched, value)):
            return list(map(select, value))
        # Any other list has an item for each sample, as collated strings do.
        is_per_sample = isinstance(value, list | tuple) or is_batched(value)
        return value[index : index + 1] if is_per_sample else value

    return Batch(*map(select, batch))
