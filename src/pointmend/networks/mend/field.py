"""An occupancy field, decoded from the tokens and patches around each query."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointmend import ops
from pointmend.networks.blocks import Linear, PointMLP, precisely
from pointmend.ops.device_paths import uses_cpu_paths
from pointmend.utils.precision import disable_autocast

_NEIGHBOR_COUNT = 7
_TOKEN_SPACING = 0.07
_PATCH_SPACING = 0.025
_DISTANCE_SOFTENING = 0.3  # in anchor spacings; bounds the inverse-distance weights
_PRIMITIVE_TERM_COUNT = 7
_PRIMITIVE_LENGTH_SCALE = 0.05
_TYPICAL_ERROR = 0.015  # the error bound for a network output of 0


def _sum_weighted_rows(values: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Sum ``values``, ``(B, A, C)``, at ``indices`` times ``weights``, both ``(B, Q, K)``."""
    if not uses_cpu_paths(values):  # on CUDA, the backward pass of embedding_bag may synchronize
        return (ops.gather(values, indices) * weights[..., None]).sum(2)
    batch_size, row_count, _ = values.shape
    batch_indices = torch.arange(batch_size, device=indices.device)[:, None, None]
    sums = functional.embedding_bag(
        (indices + row_count * batch_indices).flatten(0, 1),
        values.flatten(0, 1),
        mode="sum",
        per_sample_weights=weights.flatten(0, 1),
    )
    return sums.unflatten(0, indices.shape[:2])


class LocalPlanes(NamedTuple):
    """W affine functions of position at each of A anchor points.

    Attributes:
        anchors: ``(B, A, 3)``.
        coefficients: Of x, y, z and 1, ``(B, A, 4 * W)``.
    """

    anchors: Tensor
    coefficients: Tensor

    def compute_heights(self, queries: Tensor, spacing: float) -> Tensor:
        """Evaluate an inverse-distance blend of the planes of each query's nearest anchors.

        An anchor's weight falls to 0 as it leaves the nearest ones, so the result is continuous.

        Args:
            queries: ``(B, Q, 3)``.
            spacing: The typical distance between anchors.

        Returns:
            W heights, then encodings of the distances to the nearest and the farthest of those
            anchors, ``(B, Q, W + 2)``.
        """
        anchor_count = self.anchors.shape[1]
        distances, indices = ops.knn(queries, self.anchors, min(_NEIGHBOR_COUNT + 1, anchor_count))
        inverse_distances = (distances.square() + (_DISTANCE_SOFTENING * spacing) ** 2).rsqrt()
        weights = (inverse_distances - inverse_distances[..., -1:]).square() + 1e-12
        weights = weights / weights.sum(2, keepdim=True)
        blended = _sum_weighted_rows(self.coefficients, indices, weights)
        blended = blended.unflatten(2, (4, -1))  # (B, Q, 4, W)
        proximity = spacing / (spacing + distances[..., :1])  # bounds a distant query's heights
        homogeneous = functional.pad(queries / spacing, (0, 1), value=1.0) * proximity
        heights = (blended * homogeneous[..., None]).sum(2)
        return torch.cat([heights, 4 * proximity - 2, (distances[..., -1:] / spacing).log1p()], 2)


class GlobalPrimitives(NamedTuple):
    """W planes, mirrored pairs of planes, or cones about the y axis, which span the whole shape.

    They keep an unobserved face flat, where the anchors near it are diffuse.

    Attributes:
        coefficients: Of x, y, z, |x|, |z|, the radius about y and a constant, ``(B, 7, W)``.
    """

    coefficients: Tensor

    def compute_heights(self, queries: Tensor) -> Tensor:
        """Evaluate the primitives.

        Args:
            queries: ``(B, Q, 3)``.

        Returns:
            Heights in (-2, 2), ``(B, Q, W)``.
        """
        x, y, z = (queries / _PRIMITIVE_LENGTH_SCALE).unbind(2)
        terms = [x, y, z, x.abs(), z.abs(), (x * x + z * z).sqrt(), torch.full_like(x, 4)]
        return 2 * (torch.stack(terms, 1).mT @ self.coefficients).tanh()


class FieldParameters(NamedTuple):
    """The part of the field that depends on the shape, and not on the query."""

    token_planes: LocalPlanes
    patch_planes: LocalPlanes
    primitives: GlobalPrimitives


class PlaneHead(nn.Module):
    """Prediction of planes at each anchor point.

    Args:
        in_width: Channels of the anchor features.
        plane_count: The number of planes for each anchor.
        spacing: The typical distance between anchors.
    """

    def __init__(self, in_width: int, plane_count: int, spacing: float) -> None:
        super().__init__()
        self.spacing = spacing
        self.layer = Linear(in_width, 4 * plane_count)

    def forward(self, anchors: Tensor, features: Tensor) -> LocalPlanes:
        """Predict the planes.

        Args:
            anchors: ``(B, A, 3)``. They receive no gradient.
            features: ``(B, A, in_width)``.

        Returns:
            The planes, as functions of the position divided by ``spacing``.
        """
        anchors = anchors.detach()
        slope_x, slope_y, slope_z, height = self.layer(features).to(anchors.dtype).chunk(4, 2)
        x, y, z = (anchors / self.spacing).split(1, 2)
        intercept = height - slope_x * x - slope_y * y - slope_z * z
        return LocalPlanes(anchors, torch.cat([slope_x, slope_y, slope_z, intercept], 2))


class OccupancyField(nn.Module):
    """Prediction of an occupancy logit and a surface error bound at each query.

    Args:
        token_width: Channels of the token features.
        patch_width: Channels of the patch features.
        local_width: Channels of the scan's local features.
        widths: The number of planes for each token and patch, then the MLP's hidden channels.

    Attributes:
        calibration: A factor on the error bound, which is fitted after training.
    """

    calibration: Tensor

    def __init__(
        self, token_width: int, patch_width: int, local_width: int, widths: Sequence[int]
    ) -> None:
        super().__init__()
        plane_count, *hidden_widths = widths
        self.levels = nn.ModuleList(
            [
                PlaneHead(token_width, plane_count, _TOKEN_SPACING),
                PlaneHead(patch_width, plane_count, _PATCH_SPACING),
            ]
        )
        self.outline = Linear(token_width, _PRIMITIVE_TERM_COUNT * plane_count)
        self.outline.weight.data *= 0.2
        self.outline.bias.data.normal_(0, 0.25)
        in_width = len(self.levels) * (plane_count + 2) + plane_count + local_width
        self.mlp = PointMLP([in_width, *hidden_widths, 2], "precise")
        self.register_buffer("calibration", torch.ones(()))

    def predict_parameters(
        self, tokens: tuple[Tensor, Tensor], patches: tuple[Tensor, Tensor]
    ) -> FieldParameters:
        """Predict the planes and primitives of a batch of shapes, once for all queries.

        Args:
            tokens: Positions, ``(B, T, 3)``, and features, ``(B, T, token_width)``.
            patches: Centers, ``(B, P, 3)``, and features, ``(B, P, patch_width)``.

        Returns:
            The parameters to pass to ``forward``.
        """
        token_head, patch_head = self.levels
        token_planes = token_head(*tokens)
        patch_planes = patch_head(*patches)
        _, token_features = tokens
        coefficients = precisely(self.outline, token_features.mean(1))
        primitives = GlobalPrimitives(coefficients.unflatten(1, (_PRIMITIVE_TERM_COUNT, -1)))
        return FieldParameters(token_planes, patch_planes, primitives)

    def forward(
        self, parameters: FieldParameters, queries: Tensor, local_features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Evaluate the field.

        Args:
            parameters: From ``predict_parameters``.
            queries: ``(B, Q, 3)``.
            local_features: The scan's features at ``queries``, ``(B, Q, local_width)``.

        Returns:
            The occupancy logits and the logarithms of the error bounds, each ``(B, Q)``.
        """
        with disable_autocast(queries.device):
            heights = [
                parameters.token_planes.compute_heights(queries, _TOKEN_SPACING),
                parameters.patch_planes.compute_heights(queries, _PATCH_SPACING),
                parameters.primitives.compute_heights(queries),
            ]
        logits, log_scales = self.mlp(torch.cat([*heights, local_features], 2)).unbind(2)
        return 2 * logits, log_scales + (_TYPICAL_ERROR * self.calibration).log()
