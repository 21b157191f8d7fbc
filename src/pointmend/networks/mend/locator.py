"""Pose estimation: the up axis of a scan, and the canonical frame of a roughly upright scan."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointmend.geometry.frames import UP_AXES
from pointmend.networks.blocks import PointMLP
from pointmend.networks.mend.local_features import POINT_FEATURE_COUNT, SurfaceSamples
from pointmend.networks.mend.rotations import axis_angle_to_matrix, heading_to_matrix, sample_views
from pointmend.structures import Similarity
from pointmend.structures.similarity import UPRIGHT_ROTATIONS
from pointmend.utils.precision import disable_autocast

_POINT_COUNT = 192  # that the PointNets see
_LOSS_POINT_COUNT = 48  # on which the pose error is measured

_UP_TRAINING_VIEW_COUNT = 8
_UP_HEADING_COUNT = 7

_POSE_TRAINING_VIEW_COUNT = 6
_POSE_HEADING_COUNT = 16
_POSE_CANDIDATE_COUNTS = (_POSE_HEADING_COUNT, 4, 1)  # kept after each step of the search
_POSE_OUTPUT_SIZES = [3, 3, 1, 1]  # rotation, translation, log scale, front logit
_ROTATION_GAIN = 0.1
_TRANSLATION_GAIN = 0.05
_LOG_SCALE_GAIN = 0.05


def mask_frames(frames: Similarity[Tensor], mask: Tensor) -> Similarity[Tensor]:
    """Replace some frames of a batch with the identity.

    Args:
        frames: B frames.
        mask: True for the frames to keep, ``(B,)``.

    Returns:
        ``frames`` where ``mask`` is true, and the identity elsewhere.
    """
    mask = mask[:, None, None]
    rotation = frames.rotation.where(mask, torch.eye(3, device=mask.device))
    return Similarity(rotation, frames.centre * mask, torch.where(mask, frames.size, 1))


def _make_heading_ring(heading_count: int, points: Tensor) -> Tensor:
    """Return evenly spaced rotations about y, ``(heading_count, 3, 3)``, typed like ``points``."""
    indices = torch.arange(heading_count, dtype=points.dtype, device=points.device)
    angles = indices * (2 * math.pi / heading_count)
    with disable_autocast(points.device):
        return heading_to_matrix(angles)


class _ViewEncoder(nn.Module):
    """A PointNet that sees a rotated scan, normalized to its own bounding box."""

    up_rotations: Tensor  # (6, 3, 3): each maps y to one of UP_AXES

    def __init__(self, widths: Sequence[int], out_channels: int) -> None:
        super().__init__()
        point_width, code_width = widths
        rotations = torch.stack([torch.tensor(UPRIGHT_ROTATIONS[axis]) for axis in UP_AXES])
        self.register_buffer("up_rotations", rotations.float(), persistent=False)
        self.first = PointMLP([POINT_FEATURE_COUNT, point_width, point_width])
        self.second = PointMLP([3 * point_width, 2 * point_width, code_width], "linear")
        pooled_width = code_width + 2 * point_width
        self.norm = nn.LayerNorm(pooled_width)
        self.head = PointMLP([pooled_width, code_width, code_width, out_channels], "precise")
        self.head.get_layer(-1).weight.data *= 0.1

    def _encode_view(
        self, surface: SurfaceSamples, rotation: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the outputs, ``(B, C)``, the box's center, ``(B, 1, 3)``, and its diagonal."""
        with disable_autocast(rotation.device):
            points, projectors = surface.take_first(_POINT_COUNT).apply_rotation(rotation)
            low, high = points.mT.contiguous().aminmax(dim=2)
            center = (low + high)[:, None] / 2
            size = (high - low).norm(dim=1).clamp_min(1e-6)[:, None, None]
        normalized = SurfaceSamples((points - center) / size, projectors)
        hidden = self.first(normalized.compute_point_features())
        pooled = torch.cat([hidden.max(1).values, 2 * hidden.mean(1)], 1)
        code = torch.cat([self.second.max_pooled(hidden, pooled[:, None]), pooled], 1)
        return self.head(self.norm(code)), center, size


class UpAxisClassifier(_ViewEncoder):
    """Classifier of which of the six signed axes is nearest to up.

    Args:
        widths: Channels of the point features and of the global code.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__(widths, len(UP_AXES))

    def compute_loss(self, surface: SurfaceSamples) -> Tensor:
        """Compute the cross-entropy on random views.

        Args:
            surface: B upright scans.

        Returns:
            The mean over each scan's views, ``(B,)``.
        """
        copies = surface.take_first(_POINT_COUNT).repeat_interleave(_UP_TRAINING_VIEW_COUNT)
        device = copies.points.device
        with disable_autocast(device):
            axes = torch.randint(len(UP_AXES), (len(copies.points),), device=device)
            views = sample_views(copies.points, front_probability=0.25)
            rotation = views.rotation @ self.up_rotations[axes]
        logits, _, _ = self._encode_view(copies, rotation)
        losses = functional.cross_entropy(logits, axes, reduction="none")
        return losses.view(-1, _UP_TRAINING_VIEW_COUNT).mean(1)

    @torch.no_grad()
    def score_axes(self, surface: SurfaceSamples) -> Tensor:
        """Rotate each axis to y, and average how upright the scan looks over a ring of headings.

        Args:
            surface: B scans in any orientation.

        Returns:
            Log-probabilities of ``UP_AXES``, ``(B, 6)``.
        """
        batch_size = len(surface.points)
        headings = _make_heading_ring(_UP_HEADING_COUNT, surface.points)
        with disable_autocast(headings.device):
            rotations = (self.up_rotations.mT[:, None] @ headings).flatten(0, 1)
        copies = surface.take_first(_POINT_COUNT).repeat_interleave(len(rotations))
        logits, _, _ = self._encode_view(copies, rotations.repeat(batch_size, 1, 1))
        upright_scores = logits.log_softmax(1)[:, UP_AXES.index("y")]
        return upright_scores.view(batch_size, len(UP_AXES), -1).mean(2).log_softmax(1)


class Locator(_ViewEncoder):
    """Pose estimator for roughly upright scans.

    It predicts the rotation that aligns a shape with the axes, the bounding box of the complete
    shape, and whether the aligned shape faces +x. One prediction need not cover all headings,
    which symmetric shapes would make ambiguous: ``search_frame`` tries a ring of them.

    Args:
        widths: Channels of the point features and of the global code.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__(widths, sum(_POSE_OUTPUT_SIZES))

    def forward(
        self, surface: SurfaceSamples, rotation: Tensor
    ) -> tuple[Similarity[Tensor], Tensor]:
        """Apply one correction step.

        Args:
            surface: B scans.
            rotation: The current estimate, ``(B, 3, 3)``.

        Returns:
            The corrected frames, and the logits that the shapes face +x in them, ``(B,)``.
        """
        outputs, center, size = self._encode_view(surface, rotation)
        axis_angle, translation, log_scale, front_logits = outputs.split(_POSE_OUTPUT_SIZES, 1)
        with disable_autocast(rotation.device):
            correction = axis_angle_to_matrix(_ROTATION_GAIN * axis_angle)
            center = (center + _TRANSLATION_GAIN * translation[:, None] * size) @ correction
            size = size * (_LOG_SCALE_GAIN * log_scale[:, None]).exp()
            return Similarity(rotation @ correction, center, size), front_logits[:, 0]

    def compute_losses(self, surface: SurfaceSamples) -> dict[str, Tensor]:
        """Compute the training losses on random views.

        Args:
            surface: B scans in the canonical frame.

        Returns:
            The mean point error ``placement`` and the cross-entropy ``heading``, each ``(B,)``.
        """
        copies = surface.take_first(_POINT_COUNT).repeat_interleave(_POSE_TRAINING_VIEW_COUNT)
        with disable_autocast(copies.points.device):
            views = sample_views(copies.points, front_probability=0.5)
        frame, front_logits = self(copies, views.rotation)
        with disable_autocast(copies.points.device):
            points = copies.points[:, :_LOSS_POINT_COUNT]
            offsets = frame.enter(points) - points @ views.aligned_rotation
            losses = {
                "placement": offsets.norm(dim=-1).mean(1),
                "heading": functional.binary_cross_entropy_with_logits(
                    front_logits, views.faces_front.to(front_logits.dtype), reduction="none"
                ),
            }
        return {
            name: loss.view(-1, _POSE_TRAINING_VIEW_COUNT).mean(1) for name, loss in losses.items()
        }

    @torch.no_grad()
    def sample_frame(
        self, surface: SurfaceSamples, random_up_probability: float = 0
    ) -> Similarity[Tensor]:
        """Sample training frames whose errors resemble those of ``search_frame``.

        Args:
            surface: B scans in the canonical frame.
            random_up_probability: The probability that a scan gets a random up axis.

        Returns:
            The B frames.
        """
        with disable_autocast(surface.points.device):
            rotation = sample_views(surface.points, front_probability=0.75).rotation
            if random_up_probability:
                axes = torch.randint(len(UP_AXES), (len(rotation),), device=rotation.device)
                has_random_up = torch.rand_like(rotation[:, :1, :1]) < random_up_probability
                rotation = torch.where(has_random_up, rotation @ self.up_rotations[axes], rotation)
        frame, _ = self(surface, rotation)
        frame, _ = self(surface, frame.rotation)
        return frame

    @torch.no_grad()
    def search_frame(self, surface: SurfaceSamples) -> Similarity[Tensor]:
        """Refine a ring of headings, and keep the one with the highest logit of facing +x.

        Args:
            surface: B roughly upright scans with any heading.

        Returns:
            The B estimated canonical frames.
        """
        surface = surface.take_first(_POINT_COUNT)
        batch_size = len(surface.points)
        candidate_count = _POSE_HEADING_COUNT
        rotation = _make_heading_ring(candidate_count, surface.points).repeat(batch_size, 1, 1)
        batch_indices = torch.arange(batch_size, device=rotation.device)[:, None]
        for kept_count in _POSE_CANDIDATE_COUNTS:
            frames, front_logits = self(surface.repeat_interleave(candidate_count), rotation)
            best = front_logits.view(batch_size, candidate_count).topk(kept_count).indices
            rotation = frames.rotation[(best + candidate_count * batch_indices).flatten()]
            candidate_count = kept_count
        frame, _ = self(surface, rotation)
        return frame
