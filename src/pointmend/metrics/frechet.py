"""The Fréchet distance between two sets of features (FPD; Shu et al., ICCV 2019)."""

import math

import torch
from torch import Tensor


def compute_frechet_distance(features: Tensor, target_features: Tensor) -> float:
    """Compute the Fréchet distance between the Gaussians that are fitted to two sets of features.

    With covariances ``XᵀX`` and ``YᵀY``, the trace of the square root of their product is the sum
    of the singular values of ``XYᵀ``. That needs no matrix square root, and is exact with fewer
    samples than D.

    Args:
        features: ``(S, D)``.
        target_features: ``(T, D)``.

    Returns:
        The squared distance, as FPD and FID report it. NaN if S or T is below 2.
    """
    if min(len(features), len(target_features)) < 2:
        return math.nan
    features = features.double()
    target_features = target_features.double()
    factor = _factor_covariance(features)
    target_factor = _factor_covariance(target_features)
    cross_trace = torch.linalg.svdvals(factor @ target_factor.T).sum()
    covariance_term = factor.square().sum() + target_factor.square().sum() - 2 * cross_trace
    mean_term = (features.mean(0) - target_features.mean(0)).square().sum()
    return max(0.0, (mean_term + covariance_term).item())


def _factor_covariance(features: Tensor) -> Tensor:
    """Return X, ``(min(S, D), D)``, such that ``XᵀX`` is the covariance of ``(S, D)``."""
    centered = features - features.mean(0)
    return torch.linalg.qr(centered, "r").R / math.sqrt(len(features) - 1)
