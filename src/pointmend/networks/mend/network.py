"""MendNet: completion by attention among tokens on the scan, its mirror image and the missing part.

docs/mendnet.md describes the architecture and its losses.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from pointmend import ops
from pointmend.errors import InputError, check_choice, check_integer, check_number
from pointmend.networks.base import Completion, CompletionNetwork
from pointmend.networks.blocks import Linear, LocalAttention, PointMLP, StackedPointNet
from pointmend.networks.blocks.local_attention import HEAD_WIDTH
from pointmend.networks.mend.local_features import (
    LOCAL_FEATURE_COUNT,
    POINT_FEATURE_COUNT,
    LocalFeatures,
    SurfaceSamples,
)
from pointmend.networks.mend.locator import Locator, mask_frames
from pointmend.networks.mend.patches import PatchDecoder, PointDisplacement, TokenSplitter
from pointmend.networks.mend.pose_refinement import PoseRefiner, compute_pose_error
from pointmend.networks.mend.sensor import SensorContext
from pointmend.networks.registry import register_network
from pointmend.ops.batches import check_cloud
from pointmend.structures import Similarity
from pointmend.utils.precision import disable_autocast, promote_to_float32

_MIRROR_CHOICES = ("x", "y", "z", "xy", "xz", "yz", "xyz")
_OCTAVE_COUNT = 3  # of the positional encoding
_TOKEN_OFFSET_GAIN = 0.03
_PROPOSAL_GAIN = 0.1
_HEADING_LOSS_WEIGHT = 0.05


class Observation(NamedTuple):
    """The network's input in one frame: surface samples, and the sensor context if it uses one."""

    surface: SurfaceSamples
    sensor: SensorContext | None

    def compute_local_features(self, queries: Tensor, mirror_signs: Tensor) -> LocalFeatures:
        """Look up the scan and its mirror images, and append the sensor's features.

        Args:
            queries: ``(B, Q, 3)``.
            mirror_signs: The sign of each axis in each mirror image, ``(R, 3)``.

        Returns:
            The features of the queries.
        """
        local = self.surface.compute_local_features(queries, mirror_signs)
        return local if self.sensor is None else self.sensor.append_features(local, queries)

    def transform_to(self, frame: Similarity[Tensor]) -> "Observation":
        """Express the observation in another frame.

        Args:
            frame: One frame for each scan.

        Returns:
            The observation in ``frame``.
        """
        with disable_autocast(frame.rotation.device):
            sensor = None if self.sensor is None else self.sensor.transform_to(frame)
            return Observation(self.surface.transform_to(frame), sensor)


class DecoderOutput(NamedTuple):
    """A completion, and the intermediate values that an occupancy field is decoded from.

    Attributes:
        completion: In the frame of the network's input.
        frame: The frame of the other attributes, or None if it is that of the input.
        observation: The input.
        tokens: Positions, ``(B, T, 3)``, and features, ``(B, T, width)``.
        patches: Centers, ``(B, P, 3)``, and features, ``(B, P, patch_width)``.
    """

    completion: Completion
    frame: Similarity[Tensor] | None
    observation: Observation
    tokens: tuple[Tensor, Tensor]
    patches: tuple[Tensor, Tensor]


def _to_input_frame(frame: Similarity[Tensor] | None, **clouds: Tensor) -> dict[str, Tensor]:
    """Transform ``clouds``, each ``(B, N, 3)``, from ``frame`` back to the input's frame."""
    if frame is None:
        return clouds
    with disable_autocast(frame.rotation.device):
        return {name: frame.leave(cloud) for name, cloud in clouds.items()}


def _apply_pose_correction(
    correction: Similarity[Tensor],
    frame: Similarity[Tensor],
    points: Tensor,
    observation: Observation,
) -> tuple[Similarity[Tensor], Tensor, Observation]:
    """Return the corrected frame and the other arguments in it. ``correction`` is detached."""
    correction = Similarity(*(cast(Tensor, component).detach() for component in correction))
    with disable_autocast(points.device):
        frame = frame.then(correction)
        return frame, correction.enter(points), observation.transform_to(correction)


class _RefinementRound(nn.Module):
    """Tokens read the scan's local features, attend to each other, and move."""

    def __init__(
        self,
        width: int,
        layer_count: int,
        image_count: int,
        local_width: int,
        local_attention: bool,
    ) -> None:
        super().__init__()
        self.read = PointMLP([3 + 6 * _OCTAVE_COUNT + local_width, width, width], "linear")
        self.layers = nn.ModuleList(
            LocalAttention(width, local_attention) for _ in range(layer_count)
        )
        self.norm = nn.LayerNorm(width)
        self.move = PointDisplacement(width, image_count, _TOKEN_OFFSET_GAIN)

    def forward(
        self, points: Tensor, features: Tensor, local: LocalFeatures
    ) -> tuple[Tensor, Tensor]:
        """Update the token positions, ``(B, T, 3)``, and features, ``(B, T, width)``."""
        positions = points.detach()
        frequencies = [2 * math.pi * 2**octave for octave in range(_OCTAVE_COUNT)]
        angles = torch.cat([positions * frequency for frequency in frequencies], -1)
        inputs = torch.cat([4 * positions, angles.sin(), angles.cos(), local.features], -1)
        features = features + self.read(inputs)
        for layer in self.layers:
            features = layer(features, points)
        return self.move(points, self.norm(features), local), features


@register_network("mend")
class MendNet(CompletionNetwork):
    """A transformer that moves tokens onto the complete shape, and expands them into patches.

    The tokens start on the scan, on its mirror image and in the missing region. The stages are the
    ``known`` tokens, the ``missing`` ones, their union ``skeleton``, the ``seeds`` that attention
    moves them to, and the patches' ``centres``. In training it adds the locator's losses,
    ``placement`` and ``heading``. It implements ``networks.protocols.PoseEstimator``.

    Args:
        input_points: The size that scans are resampled to.
        output_points: The default output size. ``forward`` and ``predict`` accept any other.
        surface_points: The size of the scan's farthest point sample, which lookups search.
        encoded_points: How many of those points the global encoder sees.
        point_widths: Channels of the encoder's first PointNet.
        code_widths: Channels of its second PointNet. The last is that of the global code.
        known_tokens: The number of tokens on the scan and its first mirror image.
        missing_tokens: The number of tokens proposed from the global code.
        mirrors: The mirror images that lookups search, each named by the axes that it flips.
        width: Channels of the token features, a multiple of 32.
        rounds: The number of attention layers in each round. Tokens move after each round.
        local_attention: Whether each attention head learns a preference for nearby tokens.
        children: The number of patches for each token.
        patch_width: Channels of the patch features.
        loose_share: The fraction of training scans that are completed in a frame estimated by the
            locator, as scans outside the canonical frame are at inference. 0 omits the locator.
        locator_widths: Channels of the locator's point features and global code.
    """

    any_output_count = True
    sensor_feature_count = 0
    mirror_signs: Tensor  # (R, 3); the first image is the scan itself
    reframer: PoseRefiner | None

    def __init__(
        self,
        input_points: int = 2048,
        output_points: int = 16384,
        surface_points: int = 768,
        encoded_points: int = 256,
        point_widths: Sequence[int] = (64, 64),
        code_widths: Sequence[int] = (128, 256),
        known_tokens: int = 96,
        missing_tokens: int = 96,
        mirrors: Sequence[str] = ("z", "x", "xz"),
        width: int = 128,
        rounds: Sequence[int] = (2, 2),
        local_attention: bool = True,
        children: int = 8,
        patch_width: int = 64,
        loose_share: float = 0.4,
        locator_widths: Sequence[int] = (48, 192),
    ) -> None:
        super().__init__()
        check_integer("input_points", input_points)
        check_integer("output_points", output_points)
        check_integer("surface_points", surface_points)
        check_integer("encoded_points", encoded_points, 1, surface_points)
        check_integer("known_tokens", known_tokens, 0, surface_points)
        check_integer("missing_tokens", missing_tokens)
        check_integer("children", children)
        check_integer("width", width, HEAD_WIDTH)
        check_integer("patch_width", patch_width, 2)
        check_number("loose_share", loose_share, 0, 1)
        if width % HEAD_WIDTH:
            raise InputError(f"width must be a multiple of {HEAD_WIDTH}, got {width}")
        if not rounds:
            raise InputError(f"rounds must not be empty, got {rounds!r}")
        for mirror in mirrors:
            check_choice("each of mirrors", mirror, _MIRROR_CHOICES)

        self.input_points = input_points
        self.output_points = output_points
        self.surface_points = surface_points
        self.encoded_points = encoded_points
        self.known_tokens = known_tokens
        self.loose_share = loose_share
        signs = [[-1.0 if axis in flips else 1.0 for axis in "xyz"] for flips in ("", *mirrors)]
        self.register_buffer("mirror_signs", torch.tensor(signs), persistent=False)

        code_width = code_widths[-1]
        child_width = patch_width // 2
        image_count = len(signs)
        local_width = image_count * LOCAL_FEATURE_COUNT + self.sensor_feature_count
        self.locator = Locator(locator_widths) if loose_share else None
        self.encoder = StackedPointNet(point_widths, code_widths, POINT_FEATURE_COUNT + 1)
        self.code_norm = nn.LayerNorm(code_width)
        self.proposals = PointMLP([code_width, code_width, 3 * missing_tokens], "precise")
        self.context = Linear(code_width + 1, width)
        # Token embeddings: one for each missing token, then one for all known tokens on the scan,
        # and one for those on its mirror image.
        self.roles = nn.Parameter(0.2 * torch.randn(missing_tokens + 2, 1, width))
        self.rounds = nn.ModuleList(
            _RefinementRound(width, layer_count, image_count, local_width, local_attention)
            for layer_count in rounds
        )
        self.norm = nn.LayerNorm(width)
        self.split = TokenSplitter(width, children, child_width)
        self.patches = PatchDecoder(child_width + local_width, patch_width, image_count)
        self.reframer = None

    def forward(self, partial: Tensor, n_points: int | None = None) -> Completion:
        """Complete scans that are in the canonical frame.

        Args:
            partial: ``(B, N, 3)``.
            n_points: The output size M, or None for ``output_points``.

        Returns:
            The points, ``(B, M, 3)``, and the stages. In training mode, also the locator's losses.
        """
        if self.training:
            return self._decode_for_training(self._sample_surface(partial), n_points).completion
        return self._decode_for_inference(partial, n_points, is_canonical=True).completion

    def predict(self, partial: Tensor, n_points: int | None = None) -> Tensor:  # type: ignore[override]
        """Return the points of ``forward``, ``(B, M, 3)``."""
        return self(partial, n_points).points

    def predict_unplaced(self, partial: Tensor, n_points: int | None = None) -> Tensor:  # type: ignore[override]
        """Complete scans in the frame that the locator estimates.

        Args:
            partial: Upright scans, ``(B, N, 3)``, each normalized to its own bounding box.
            n_points: The output size M, or None for ``output_points``.

        Returns:
            Points in the frame of ``partial``, ``(B, M, 3)``.
        """
        return self._decode_for_inference(partial, n_points, is_canonical=False).completion.points

    def locate(self, partial: Tensor) -> Similarity[Tensor] | None:
        """Estimate the canonical frame of scans with an unknown heading and extent.

        Args:
            partial: Upright scans, ``(B, N, 3)``, each normalized to its own bounding box.

        Returns:
            The B frames, or None if ``loose_share`` is 0.
        """
        if self.locator is None:
            return None
        return self.locator.search_frame(self._sample_surface(partial))

    def _sample_surface(self, partial: Tensor) -> SurfaceSamples:
        """Check ``partial``, ``(B, N, 3)``, and sample ``surface_points`` of its points."""
        check_cloud("partial", partial)
        return SurfaceSamples.from_scan(promote_to_float32(partial.detach()), self.surface_points)

    def _decode_for_inference(
        self,
        partial: Tensor,
        n_points: int | None,
        is_canonical: bool,
        sensor: SensorContext | None = None,
    ) -> DecoderOutput:
        """Decode in the locator's frame, unless the scans are already in the canonical frame."""
        surface = self._sample_surface(partial)
        frame = None
        if not is_canonical and self.locator is not None:
            frame = self.locator.search_frame(surface)
        uses_estimated_pose = torch.full(
            partial.shape[:1], frame is not None, device=partial.device
        )
        return self._decode_shapes(surface, sensor, frame, uses_estimated_pose, n_points)

    def _decode_for_training(
        self,
        surface: SurfaceSamples,
        n_points: int | None,
        sensor: SensorContext | None = None,
        random_up_probability: float = 0,
    ) -> DecoderOutput:
        """Decode a random part of the batch in perturbed frames, and add the locator's losses."""
        uniform = torch.rand(len(surface.points), device=surface.points.device)
        uses_estimated_pose = uniform < self.loose_share
        if self.locator is None:
            return self._decode_shapes(surface, sensor, None, uses_estimated_pose, n_points)
        frame = self.locator.sample_frame(surface, random_up_probability)
        frame = mask_frames(frame, uses_estimated_pose)
        output = self._decode_shapes(surface, sensor, frame, uses_estimated_pose, n_points)
        output.completion.losses |= self.locator.compute_losses(surface)
        output.completion.loss_weights = {"heading": _HEADING_LOSS_WEIGHT}
        return output

    def _sample_known_tokens(self, surface: SurfaceSamples) -> tuple[Tensor, Tensor]:
        """Sample the scan and its first mirror image: positions, ``(B, K, 3)``, and embeddings."""
        sample_count = max(self.known_tokens, 1)
        scan_points = surface.points[:, : 2 * sample_count]
        candidates = (scan_points[:, None] * self.mirror_signs[:2, None]).flatten(1, 2)
        indices = ops.farthest_point_sample(candidates, sample_count)[:, : self.known_tokens]
        is_mirrored = (indices >= scan_points.shape[1])[..., None]
        embeddings = torch.where(is_mirrored, self.roles[-1], self.roles[-2])
        return ops.gather(candidates, indices), embeddings

    def _initialize_tokens(
        self, surface: SurfaceSamples, uses_estimated_pose: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the known and the missing positions, and the features of both, ``(B, T, C)``."""
        pose_flag = 2 * uses_estimated_pose[:, None].to(surface.points.dtype) - 1  # (B, 1)
        point_features = surface.take_first(self.encoded_points).compute_point_features()
        point_flags = pose_flag[:, None].expand(-1, point_features.shape[1], 1)
        code = self.code_norm(self.encoder(torch.cat([point_features, point_flags], -1)))

        known, known_embeddings = self._sample_known_tokens(surface)
        missing = _PROPOSAL_GAIN * self.proposals(code).unflatten(1, (-1, 3))
        missing_embeddings = self.roles[:-2, 0].expand(code.shape[0], -1, -1)
        embeddings = torch.cat([known_embeddings, missing_embeddings], 1)
        context = self.context(torch.cat([code, 4 * pose_flag], 1))
        return known, missing, embeddings + 0.5 * context[:, None]

    def _decode_shapes(
        self,
        surface: SurfaceSamples,
        sensor: SensorContext | None,
        frame: Similarity[Tensor] | None,
        uses_estimated_pose: Tensor,
        n_points: int | None,
    ) -> DecoderOutput:
        """Complete in ``frame``, which is an estimate where ``uses_estimated_pose``, ``(B,)``."""
        point_count = self.output_points if n_points is None else n_points
        check_integer("n_points", point_count)
        if sensor is None and self.sensor_feature_count:
            sensor = SensorContext.for_scans(surface.points)
        observation = Observation(surface, sensor)
        if frame is not None:
            observation = observation.transform_to(frame)

        known, missing, features = self._initialize_tokens(observation.surface, uses_estimated_pose)
        points = torch.cat([known, missing], 1)
        stages = _to_input_frame(frame, known=known, missing=missing, skeleton=points)

        losses = {}
        for round_index, refinement_round in enumerate(self.rounds):
            local = observation.compute_local_features(points, self.mirror_signs)
            points, features = refinement_round(points, features, local)
            if round_index == 0 and frame is not None and self.reframer is not None:
                correction = mask_frames(self.reframer(points, features), uses_estimated_pose)
                if self.training:
                    with disable_autocast(points.device):
                        corrected_frame = frame.then(correction)
                    losses["reframing"] = compute_pose_error(corrected_frame, surface.points)
                frame, points, observation = _apply_pose_correction(
                    correction, frame, points, observation
                )
        features = self.norm(features)

        centers, child_features = self.split(points, features)
        local = observation.compute_local_features(centers, self.mirror_signs)
        centers, patch_features, final = self.patches(centers, child_features, local, point_count)
        stages |= _to_input_frame(frame, seeds=points, centres=centers, final=final)
        completion = Completion(stages.pop("final"), stages, losses=losses)
        return DecoderOutput(
            completion, frame, observation, (points, features), (centers, patch_features)
        )
