"""Scores of several completions of one scan, from a stochastic network.

They are those of Wu et al., "Multimodal Shape Completion via Conditional Generative Adversarial
Networks" (ECCV 2020).
"""

from itertools import combinations

import torch
from torch import Tensor

from pointmend import ops
from pointmend.errors import InputError
from pointmend.ops.chamfer_distance import chamfer_from_distances


def total_mutual_difference(completions: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Compute TMD: the sum over the completions of their mean CD-L2 to the other K - 1.

    It grows with the diversity of the completions, and in proportion to K.

    Args:
        completions: K completions of each scan, ``(B, K, M, 3)``, with K of at least 2.
        lengths: Valid points of each scan's completions, ``(B,)``. None if nothing is padded.

    Returns:
        ``(B,)``, in squared units of the points.
    """
    if completions.ndim != 4 or completions.shape[1] < 2:
        raise InputError(
            f"completions must be (B, K, M, 3) with K >= 2, got {tuple(completions.shape)}"
        )
    distances = [
        chamfer_from_distances(
            *ops.nearest_distances(first, second, lengths, lengths), "l2", lengths, lengths
        )
        for first, second in combinations(completions.unbind(1), 2)
    ]
    return 2 * torch.stack(distances).sum(0) / (completions.shape[1] - 1)


def unidirectional_hausdorff(
    scan: Tensor,
    completions: Tensor,
    scan_lengths: Tensor | None = None,
    lengths: Tensor | None = None,
) -> Tensor:
    """Compute UHD: the largest distance from a scan point to a completion, averaged over K.

    Args:
        scan: The partial clouds, ``(B, L, 3)``.
        completions: K completions of each scan, ``(B, K, M, 3)``.
        scan_lengths: Valid points of each scan, ``(B,)``. None if nothing is padded.
        lengths: Valid points of each scan's completions, ``(B,)``. None if nothing is padded.

    Returns:
        Euclidean distances, ``(B,)``.
    """
    if completions.ndim != 4:
        raise InputError(f"completions must be (B, K, M, 3), got {tuple(completions.shape)}")
    distances = [
        ops.nearest(scan, completion, scan_lengths, lengths)[0].amax(1)  # padding has distance 0
        for completion in completions.unbind(1)
    ]
    return torch.stack(distances).mean(0)
