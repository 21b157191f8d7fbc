"""The paired bootstrap interval."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pointmend.report.statistics import bootstrap_mean_differences

DIFFERENCES = np.random.default_rng(0).normal(3, 2, (400, 1))


def test_bootstrap_interval_has_width_of_normal_approximation():
    ((mean, low, high),) = bootstrap_mean_differences([DIFFERENCES], average_categories=True)
    standard_error = DIFFERENCES.std() / len(DIFFERENCES) ** 0.5
    assert mean == pytest.approx(DIFFERENCES.mean(), rel=0.08)
    assert high - low == pytest.approx(2 * 1.96 * standard_error, rel=0.08)


def test_bootstrap_pools_categories_with_one_sample():
    (expected,) = bootstrap_mean_differences([DIFFERENCES], average_categories=True)
    (pooled,) = bootstrap_mean_differences(list(DIFFERENCES[:, None]), average_categories=True)
    assert pooled == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("average_categories", "expected"), [(True, 0.5), (False, 0.25)])
def test_bootstrap_mean_weights_categories_or_samples(average_categories, expected):
    (interval,) = bootstrap_mean_differences(
        [np.ones((1, 1)), np.zeros((3, 1))], average_categories
    )
    assert interval.difference == expected


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(2, 20), st.integers(1, 4))
def test_bootstrap_of_several_rows_matches_resampling_each(sample_count, row_count):
    differences = np.random.default_rng(1).normal(size=(sample_count, row_count))
    intervals = bootstrap_mean_differences([differences], average_categories=False)
    for values, interval in zip(differences.T, intervals, strict=True):
        means = np.random.default_rng(0).choice(values, (2000, sample_count)).mean(1)
        assert interval == pytest.approx((values.mean(), *np.quantile(means, (0.025, 0.975))))
