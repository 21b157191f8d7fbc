"""Refinement of the locator's frame from the network's tokens."""

import torch
from torch import Tensor, nn

from pointmend.networks.blocks import Linear, precisely
from pointmend.networks.mend.rotations import axis_angle_to_matrix
from pointmend.ops.device_paths import uses_cpu_paths
from pointmend.structures import Similarity
from pointmend.utils.precision import disable_autocast

DISPLACEMENT_GAIN = 0.03
_RIDGE = 1e-4
_PARAMETER_SIZES = [3, 3, 1]  # translation, rotation, log scale
_LOSS_POINT_COUNT = 64


def _solve_positive_definite(matrix: Tensor, right_side: Tensor) -> Tensor:
    """Solve ``matrix @ x = right_side`` for ``(B, N, N)`` and ``(B, N, 1)``, with a small N."""
    if uses_cpu_paths(matrix):
        return torch.linalg.solve_ex(matrix, right_side)[0]
    # Gauss-Jordan elimination, because CUDA's solvers may synchronize. A positive definite matrix
    # needs no pivoting. Each step drops the column that it eliminates, and moves its row last.
    rows = torch.cat([matrix, right_side], 2)
    for remaining_count in range(matrix.shape[1], 0, -1):
        column, rows = rows.split([1, remaining_count], 2)
        pivot_row = rows[:, :1] / column[:, :1]
        rows = torch.cat([(rows - column * pivot_row)[:, 1:], pivot_row], 1)
    return rows


class PoseRefiner(nn.Module):
    """Weighted least-squares fit of a small similarity transform to per-token displacements.

    Each token predicts its displacement from its position in the canonical frame, and a weight for
    each axis. Unlike the locator, the tokens have compared the scan with its mirror images.

    Args:
        width: Channels of the token features.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.layer = Linear(width, 6)
        self.layer.weight.data *= 0.05
        self.layer.bias.data.zero_()

    def forward(self, points: Tensor, features: Tensor) -> Similarity[Tensor]:
        """Fit the correction.

        Args:
            points: Token positions, ``(B, T, 3)``. They receive no gradient.
            features: Token features, ``(B, T, width)``.

        Returns:
            The B corrected frames, relative to the frame of ``points``.
        """
        displacements, weight_logits = precisely(self.layer, self.norm(features)).chunk(2, 2)
        with disable_autocast(points.device):
            identity = torch.eye(sum(_PARAMETER_SIZES), dtype=points.dtype, device=points.device)
            axes = identity[:3, :3].expand(*points.shape, 3)
            points = points.detach()[:, :, None]
            # The derivative of each token coordinate by each parameter, (B, 7, 3 * T).
            jacobian = torch.cat([axes, torch.linalg.cross(axes, points), points], 2)
            jacobian = jacobian.transpose(1, 2).flatten(2)
            weighted = jacobian * weight_logits.flatten(1).softmax(1)[:, None]
            solution = _solve_positive_definite(
                weighted @ jacobian.mT + _RIDGE * identity,
                weighted @ (DISPLACEMENT_GAIN * displacements.flatten(1)[..., None]),
            )
            translation, axis_angle, log_scale = solution.mT.split(_PARAMETER_SIZES, 2)
            size = (-log_scale).exp()
            return Similarity(axis_angle_to_matrix(axis_angle[:, 0]), -translation * size, size)


def compute_pose_error(frame: Similarity[Tensor], points: Tensor) -> Tensor:
    """Compute how far a frame displaces points, up to rotations by multiples of 90 degrees.

    Args:
        frame: B estimates of the canonical frame.
        points: In the true canonical frame, ``(B, N, 3)``.

    Returns:
        The mean L1 displacement, ``(B,)``. It is 0 where the nearest such rotation is ambiguous.
    """
    with disable_autocast(points.device):
        points = points[:, :_LOSS_POINT_COUNT]
        aligned_rotation = frame.rotation.detach().round()
        is_unambiguous = (aligned_rotation.abs().sum(1) == 1).all(1)
        offsets = frame.enter(points) - points @ aligned_rotation
        return offsets.abs().sum(2).mean(1) * is_unambiguous
