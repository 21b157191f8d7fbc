"""The Fréchet distance against its definition."""

import pytest
import torch

from pointmend.metrics.frechet import compute_frechet_distance


@pytest.mark.parametrize("sample_count", [4, 50])
def test_compute_frechet_distance_matches_definition(sample_count):
    features = torch.randn(sample_count, 6).double()
    target_features = torch.randn(sample_count + 3, 6).double() * 2 + 1
    covariance = features.T.cov()
    target_covariance = target_features.T.cov()
    eigenvalues = torch.linalg.eigvals(covariance @ target_covariance).real
    root_trace = eigenvalues.clamp_min(0).sqrt().sum()
    mean_term = (features.mean(0) - target_features.mean(0)).square().sum()
    expected = mean_term + covariance.trace() + target_covariance.trace() - 2 * root_trace

    actual = compute_frechet_distance(features, target_features)

    assert actual == pytest.approx(expected.item(), rel=1e-6)
    assert compute_frechet_distance(features, features) == pytest.approx(0, abs=1e-9)
