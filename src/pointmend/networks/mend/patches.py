"""The decoder's layers, which upsample a few hundred tokens to any number of points."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointmend.networks.blocks import Linear, PointMLP, precisely
from pointmend.networks.mend.local_features import LocalFeatures
from pointmend.utils.precision import disable_autocast

# Bounds each entry of a patch's axes. Larger patches would score as well, but with diffuse points.
_MAX_PATCH_EXTENT = 0.035
_CACHED_SAMPLE_COUNT = 256  # per patch, kept on the device; the default output size needs 11
_PLANE_OFFSET_GAIN = 0.25
_CHILD_OFFSET_GAIN = 0.015
_CENTER_OFFSET_GAIN = 0.01
# Increments of Roberts' low-discrepancy sequence in 3D: powers of the real root of x⁴ = x + 1.
_SEQUENCE_INCREMENTS = [1.2207440846057596**-power for power in (1, 2, 3)]


def make_ball_pattern(point_count: int) -> Tensor:
    """Spread points evenly in the unit ball: its center first, then antipodal pairs.

    Args:
        point_count: The number of points. A smaller pattern is a prefix of a larger one.

    Returns:
        ``(point_count, 3)``, in float64.
    """
    indices = torch.arange(point_count // 2, dtype=torch.float64)[:, None]
    sequence = (0.5 + indices * indices.new_tensor(_SEQUENCE_INCREMENTS)) % 1
    height, angle_fraction, volume_fraction = sequence.T
    ring_radius = (1 - height**2).sqrt()
    angle = 2 * math.pi * angle_fraction
    directions = torch.stack([ring_radius * angle.cos(), height, ring_radius * angle.sin()], 1)
    hemisphere = directions * volume_fraction[:, None] ** (1 / 3)
    pairs = torch.stack([hemisphere, -hemisphere], 1).flatten(0, 1)
    return torch.cat([pairs.new_zeros(1, 3), pairs])[:point_count]


def _make_sampling_matrix(sample_count: int) -> Tensor:
    """Return the ``(12, 3 * sample_count)`` map from a patch's [axes, center] to its samples."""
    homogeneous = functional.pad(make_ball_pattern(sample_count), (0, 1), value=1.0)
    return (homogeneous.T[:, None, :, None] * torch.eye(3)[:, None]).reshape(12, -1)


class PointDisplacement(nn.Module):
    """A free offset for each point, plus learned steps toward each mirror image's surface.

    Args:
        width: Channels of the point features.
        image_count: The number of mirror images, including the scan itself.
        offset_gain: The factor on the free offset.
    """

    def __init__(self, width: int, image_count: int, offset_gain: float) -> None:
        super().__init__()
        self.offset_gain = offset_gain
        self.layer = Linear(width, 3 + image_count)
        self.layer.weight.data *= 0.1

    def forward(self, points: Tensor, features: Tensor, local: LocalFeatures) -> Tensor:
        """Displace the points.

        Args:
            points: ``(B, Q, 3)``.
            features: ``(B, Q, width)``.
            local: The scan's features at ``points``.

        Returns:
            The new positions, ``(B, Q, 3)``.
        """
        outputs = precisely(self.layer, features).mT.contiguous()  # channels-first is faster
        image_weights = outputs[:, None, 3:]
        to_surface = (local.plane_offsets.permute(0, 3, 2, 1) * image_weights).sum(2)
        return points + (self.offset_gain * outputs[:, :3] + _PLANE_OFFSET_GAIN * to_surface).mT


class TokenSplitter(nn.Module):
    """Upsampling of each token into nearby child points, each with its own features.

    Args:
        width: Channels of the token features.
        children_per_token: The upsampling factor.
        child_width: Channels of the child features.
    """

    def __init__(self, width: int, children_per_token: int, child_width: int) -> None:
        super().__init__()
        self.children_per_token = children_per_token
        self.offsets = Linear(width, 3 * children_per_token)
        self.features = Linear(width, child_width * children_per_token)
        self.offsets.weight.data *= 0.25
        self.offsets.bias.data = 2 * make_ball_pattern(children_per_token + 1)[1:].flatten().float()

    def forward(self, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Split the tokens.

        Args:
            points: ``(B, T, 3)``.
            features: ``(B, T, width)``.

        Returns:
            Positions, ``(B, P, 3)``, and features, ``(B, P, child_width)``, where P is
            ``T * children_per_token``.
        """
        offsets = precisely(self.offsets, features)
        children = points.repeat(1, 1, self.children_per_token) + _CHILD_OFFSET_GAIN * offsets
        shape = (points.shape[0], points.shape[1] * self.children_per_token, -1)
        return children.view(shape), self.features(features).view(shape)


class PatchDecoder(nn.Module):
    """Expansion of each point into a small ellipsoid, sampled by a fixed pattern.

    A patch is flat on a surface, thin along a rod, and round where the shape is uncertain. Its
    samples are linear in its parameters, so more output points cost almost nothing.

    Args:
        in_width: Channels of the input features and the local features together.
        width: Hidden channels.
        image_count: The number of mirror images, including the scan itself.
    """

    sampling_matrix: Tensor

    def __init__(self, in_width: int, width: int, image_count: int) -> None:
        super().__init__()
        self.mlp = PointMLP([in_width, width, width])
        self.move = PointDisplacement(width, image_count, _CENTER_OFFSET_GAIN)
        self.shape = Linear(width, 9)
        self.shape.weight.data *= 0.05
        self.shape.bias.data = 0.4 * torch.eye(3).flatten()
        sampling_matrix = _make_sampling_matrix(_CACHED_SAMPLE_COUNT).to(self.shape.weight)
        self.register_buffer("sampling_matrix", sampling_matrix, persistent=False)

    def forward(
        self, centers: Tensor, features: Tensor, local: LocalFeatures, point_count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Decode the patches.

        Args:
            centers: ``(B, P, 3)``.
            features: ``(B, P, C)``.
            local: The scan's features at ``centers``.
            point_count: The number of output points.

        Returns:
            The displaced centers, ``(B, P, 3)``, their features, ``(B, P, width)``, and the
            sampled points, ``(B, point_count, 3)``.
        """
        batch_size, patch_count, _ = centers.shape
        hidden = self.mlp(torch.cat([features, local.features.to(features.dtype)], -1))
        centers = self.move(centers, hidden, local)
        axes = _MAX_PATCH_EXTENT * precisely(self.shape, hidden).tanh()

        samples_per_patch = (point_count + patch_count - 1) // patch_count
        sampling_matrix = self.sampling_matrix
        if samples_per_patch > _CACHED_SAMPLE_COUNT:
            sampling_matrix = _make_sampling_matrix(samples_per_patch)
        with disable_autocast(centers.device):
            sampling_matrix = sampling_matrix[:, : 3 * samples_per_patch].to(centers)
            points = (torch.cat([axes, centers], -1) @ sampling_matrix).view(batch_size, -1, 3)
        if points.shape[1] > point_count:
            steps = torch.arange(point_count, device=points.device)
            points = points.index_select(1, steps * points.shape[1] // point_count)
        return centers, hidden, points
