"""MendNet with an occupancy field, a surface error bound, and an up-axis classifier."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor

from pointmend.errors import InputError
from pointmend.geometry.frames import VIEW_AXES
from pointmend.geometry.ramp import compute_ramp
from pointmend.networks.base import Completion, TrainingBatch
from pointmend.networks.mend.field import FieldParameters, OccupancyField
from pointmend.networks.mend.field_losses import FIELD_LOSS_WEIGHTS, compute_field_losses
from pointmend.networks.mend.local_features import LOCAL_FEATURE_COUNT
from pointmend.networks.mend.locator import UpAxisClassifier
from pointmend.networks.mend.network import DecoderOutput, MendNet, Observation
from pointmend.networks.mend.pose_refinement import PoseRefiner
from pointmend.networks.mend.sensor import SENSOR_FEATURE_COUNT, SensorContext
from pointmend.networks.registry import register_network
from pointmend.structures import Similarity
from pointmend.utils.precision import disable_autocast

_FIELD_IMAGE_COUNT = 2  # the scan and its first mirror image
_LOSS_WEIGHTS = {**FIELD_LOSS_WEIGHTS, "up": 0.05, "reframing": 0.15}

# Inference. The logit is raised where the error bound is about _UNCERTAIN_BOUND.
_UNCERTAIN_BOUND = 0.06
_UNCERTAIN_LOGIT_BIAS = 0.6
# For a flat scan it is lowered instead, by a penalty that ramps up between two error bounds.
_FLAT_SCAN_LOGIT_PENALTY = 0.5
_PENALTY_START_BOUND = 0.05
_PENALTY_END_BOUND = 0.09
# Ratios of a scan's smallest singular value to its middle one.
_FLAT_SCAN_RATIO = 0.15
_VOLUMETRIC_SCAN_RATIO = 0.4


def _slice_batch(value: Any, index: int) -> Any:
    """Select a batch of one from a tensor, or from each tensor in nested named tuples."""
    if isinstance(value, tuple):
        return type(value)(*(_slice_batch(member, index) for member in value))
    return None if value is None else value[index : index + 1]


@dataclass
class MendSolid:
    """A batch of shapes from ``SolidMendNet``, which implements ``networks.protocols.Solid``.

    Attributes:
        network: The network that evaluates the field.
        points: The predicted points in the input's frame, ``(B, M, 3)``.
        frame: The frame of ``observation`` and ``parameters``, or None if it is the input's.
        observation: The network's input.
        parameters: The field's planes and primitives.
    """

    network: "SolidMendNet"
    points: Tensor
    frame: Similarity[Tensor] | None
    observation: Observation
    parameters: FieldParameters

    def only(self, index: int) -> "MendSolid":
        """Select the shape at ``index``, as a batch of one."""
        batched = (self.points, self.frame, self.observation, self.parameters)
        return MendSolid(self.network, *(_slice_batch(value, index) for value in batched))

    def compute_logits(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Evaluate the field as it is trained, without the biases that ``field`` adds.

        Args:
            queries: In the input's frame, ``(B, Q, 3)``.

        Returns:
            The occupancy logits and the logarithms of the error bounds, each ``(B, Q)``.
        """
        mirror_signs = self.network.mirror_signs[:_FIELD_IMAGE_COUNT]
        with disable_autocast(queries.device):
            if self.frame is not None:
                queries = self.frame.enter(queries)
            local = self.observation.compute_local_features(queries, mirror_signs)
        logits, log_bounds = self.network.field(self.parameters, queries, local.features)
        if self.frame is not None:
            log_bounds = log_bounds + cast(Tensor, self.frame.size)[:, 0].log()
        return logits, log_bounds

    @cached_property
    def _scan_thickness(self) -> Tensor:
        """From 0 for a flat scan to 1 for a volumetric one, ``(B, 1)``."""
        points = self.observation.surface.points
        singular_values = torch.linalg.svdvals(points - points.mean(1, keepdim=True))
        _, middle, smallest = singular_values.split(1, 1)
        ratio = smallest / middle.clamp_min(1e-6)
        return compute_ramp(ratio, (_FLAT_SCAN_RATIO, _VOLUMETRIC_SCAN_RATIO))

    def field(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Evaluate the field for meshing.

        Where the shape is uncertain, a superfluous wall is a smaller error than a hole, so the
        logit is raised. Behind a flat scan the field is nearly constant, and any rise would inflate
        the shape, so there it is lowered.

        Args:
            queries: In the input's frame, ``(B, Q, 3)``.

        Returns:
            The biased occupancy logits and the error bounds, each ``(B, Q)``.
        """
        logits, log_bounds = self.compute_logits(queries)
        bounds = log_bounds.exp()
        bias_weight = (-2 * (log_bounds - math.log(_UNCERTAIN_BOUND)).square()).exp()
        penalty_weight = compute_ramp(bounds, (_PENALTY_START_BOUND, _PENALTY_END_BOUND))
        bias = _UNCERTAIN_LOGIT_BIAS * self._scan_thickness * bias_weight
        penalty = _FLAT_SCAN_LOGIT_PENALTY * (1 - self._scan_thickness) * penalty_weight
        return logits + bias - penalty, bounds


@register_network("mend_solid")
class SolidMendNet(MendNet):
    """The shipped network: MendNet with an occupancy field, whose zero level is a closed surface.

    It implements ``SolidPredictor``, ``PoseEstimator`` and ``UpAxisEstimator`` of
    ``networks.protocols``, and can be conditioned on the viewpoint and the supporting plane.
    ``training_forward`` adds the losses ``up``, ``reframing``, ``uncertainty``, ``occupancy``,
    ``box_occupancy`` and ``thin_coverage``. See ``MendNet`` for the other arguments.

    Args:
        field_widths: The number of planes for each token and patch, then the hidden channels of
            the field's MLP.
        up_widths: Channels of the up-axis classifier's point features and global code.
        sideways_share: The fraction of the training scans in an estimated frame that get a random
            up axis, which makes the network robust to a wrong estimate.
    """

    extras = ("queries", "inside", "viewpoint", "support")
    sensor_feature_count = SENSOR_FEATURE_COUNT
    view_axes: Tensor

    def __init__(
        self,
        input_points: int = 2048,
        output_points: int = 16384,
        surface_points: int = 1024,
        encoded_points: int = 256,
        point_widths: Sequence[int] = (64, 64),
        code_widths: Sequence[int] = (128, 256),
        known_tokens: int = 160,
        missing_tokens: int = 96,
        mirrors: Sequence[str] = ("z", "x"),
        width: int = 256,
        rounds: Sequence[int] = (3, 2),
        local_attention: bool = True,
        children: int = 8,
        patch_width: int = 96,
        loose_share: float = 0.45,
        locator_widths: Sequence[int] = (48, 192),
        field_widths: Sequence[int] = (32, 96, 64),
        up_widths: Sequence[int] = (48, 192),
        sideways_share: float = 0.1,
    ) -> None:
        super().__init__(
            input_points=input_points,
            output_points=output_points,
            surface_points=surface_points,
            encoded_points=encoded_points,
            point_widths=point_widths,
            code_widths=code_widths,
            known_tokens=known_tokens,
            missing_tokens=missing_tokens,
            mirrors=mirrors,
            width=width,
            rounds=rounds,
            local_attention=local_attention,
            children=children,
            patch_width=patch_width,
            loose_share=loose_share,
            locator_widths=locator_widths,
        )
        if len(field_widths) < 2 or min(field_widths) < 1:
            raise InputError(
                f"field_widths must have two or more positive entries, got {list(field_widths)}"
            )
        image_count = min(len(self.mirror_signs), _FIELD_IMAGE_COUNT)
        local_width = image_count * LOCAL_FEATURE_COUNT + SENSOR_FEATURE_COUNT
        self.field = OccupancyField(width, patch_width, local_width, field_widths)
        self.up_finder = UpAxisClassifier(up_widths) if loose_share else None
        self.reframer = PoseRefiner(width) if loose_share else None
        self.sideways_share = sideways_share
        self.register_buffer("view_axes", torch.tensor(VIEW_AXES), persistent=False)

    def solid(
        self,
        partial: Tensor,
        placed: bool,
        viewpoint: Tensor | None = None,
        support: Tensor | None = None,
    ) -> MendSolid:
        """Predict the complete shapes as occupancy fields.

        Args:
            partial: Scans, ``(B, N, 3)``.
            placed: Whether they are in the canonical frame. Otherwise the locator estimates it.
            viewpoint: Sensor positions, ``(B, 1, 3)``, with NaN where unknown.
            support: A point of each supporting plane and a point straight above it,
                ``(B, 2, 3)``, with NaN where unknown.

        Returns:
            The B shapes, in the frame of ``partial``.
        """
        sensor = SensorContext.for_scans(partial, viewpoint, support)
        return self._build_solid(self._decode_for_inference(partial, None, placed, sensor))

    def up_scores(self, partial: Tensor) -> Tensor | None:
        """Score each signed axis as the up axis.

        Args:
            partial: Scans, ``(B, N, 3)``.

        Returns:
            Log-probabilities of x, y, z, -x, -y and -z, ``(B, 6)``, or None if ``loose_share``
            is 0.
        """
        if self.up_finder is None:
            return None
        return self.up_finder.score_axes(self._sample_surface(partial))

    def training_forward(self, batch: TrainingBatch) -> Completion:
        """Complete a training batch, and compute the losses of the field and the pose estimators.

        Args:
            batch: In the canonical frame. Each of ``extras`` is used if the batch has it.

        Returns:
            The completion, with its losses, each ``(B,)``, and their default weights.
        """
        surface = self._sample_surface(batch.partial)
        sensor = SensorContext.for_scans(
            surface.points, batch.extras.get("viewpoint"), batch.extras.get("support")
        )
        output = self._decode_for_training(surface, None, sensor, self.sideways_share)
        completion = output.completion
        field = self._build_solid(output).compute_logits
        completion.losses |= compute_field_losses(field, completion, batch, self.view_axes)
        if self.up_finder is not None:
            completion.losses["up"] = self.up_finder.compute_loss(surface)
        completion.loss_weights = {**completion.loss_weights, **_LOSS_WEIGHTS}
        return completion

    def _build_solid(self, output: DecoderOutput) -> MendSolid:
        """Predict the field's parameters from the decoder's tokens and patches."""
        parameters = self.field.predict_parameters(output.tokens, output.patches)
        points = output.completion.points
        return MendSolid(self, points, output.frame, output.observation, parameters)
