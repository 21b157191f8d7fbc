"""The statistics of a report: means over seeds, and paired bootstrap intervals over samples."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

_RESAMPLE_COUNT = 2000
_RESAMPLE_CHUNK_COUNT = 20  # limits memory use for large test sets
_INTERVAL_QUANTILES = (0.025, 0.975)


class SeedStatistics(NamedTuple):
    """The mean of a score over seeds, and its standard deviation, which is None for one seed."""

    mean: float
    std: float | None


class Interval(NamedTuple):
    """A mean difference, and the bounds of its 95% confidence interval."""

    difference: float
    low: float
    high: float


def _compute_std(values: Sequence[float]) -> float:
    """Compute the sample standard deviation. ``statistics.stdev`` is slow, and rejects NaN."""
    return math.dist(values, [fmean(values)] * len(values)) / math.sqrt(len(values) - 1)


def aggregate_over_seeds(
    seed_scores: Sequence[Mapping[str, Any]], names: Iterable[str]
) -> dict[str, SeedStatistics]:
    """Compute the mean and the standard deviation of scores.

    Args:
        seed_scores: For each seed, its scores by name. Absent and None values are skipped.
        names: The scores to aggregate.

    Returns:
        The statistics of each of ``names`` that at least one seed has.
    """
    statistics = {}
    for name in names:
        values = [scores[name] for scores in seed_scores if scores.get(name) is not None]
        if values:
            std = _compute_std(values) if len(values) > 1 else None
            statistics[name] = SeedStatistics(fmean(values), std)
    return statistics


def bootstrap_mean_differences(
    differences: Sequence[np.ndarray], average_categories: bool
) -> list[Interval]:
    """Estimate R mean differences and their 95% intervals with a stratified bootstrap.

    Samples are resampled within their category. Categories with a single sample would have no
    variance, so they are pooled into one stratum. All R differences share the draws.

    Args:
        differences: For each category, the paired differences of its samples, ``(n, R)``.
        average_categories: Weight all categories equally. Otherwise, weight all samples equally.

    Returns:
        Each mean with its interval, which is deterministic.
    """
    strata = [values for values in differences if len(values) > 1]
    stratum_weights = [1 if average_categories else len(values) for values in strata]
    singletons = [values for values in differences if len(values) == 1]
    if singletons:
        strata.append(np.concatenate(singletons))
        stratum_weights.append(len(singletons))
    weights = np.array(stratum_weights, float)
    weights /= weights.sum()

    rng = np.random.default_rng(0)
    resampled_means = np.zeros((_RESAMPLE_COUNT, strata[0].shape[1]))
    for weight, values in zip(weights, strata, strict=True):
        for chunk in np.array_split(resampled_means, _RESAMPLE_CHUNK_COUNT):
            draws = rng.integers(len(values), size=(len(chunk), len(values)))
            draws += len(values) * np.arange(len(chunk))[:, None]
            counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
            chunk += weight / len(values) * (counts @ values)
    means = weights @ [values.mean(0) for values in strata]
    lows, highs = np.quantile(resampled_means, _INTERVAL_QUANTILES, axis=0)
    return list(map(Interval, means.tolist(), lows.tolist(), highs.tolist()))
