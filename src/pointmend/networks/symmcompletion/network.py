"""The SymmCompletion network and its local symmetry transformation network (LSTNet)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pointmend.errors import InputError, check_integer, check_number
from pointmend.networks.base import MIN_INPUT_SCALE, Completion, CompletionNetwork
from pointmend.networks.blocks import (
    KaimingMLP,
    KNNSetAbstraction,
    PointTransformer,
    build_neighborhood,
    sample_farthest_points,
)
from pointmend.networks.registry import register_network
from pointmend.networks.symmcompletion.guidance_transformer import (
    LocalEncoder,
    SymmetryGuidanceTransformer,
)
from pointmend.ops.batches import check_cloud


class LocalSymmetryTransform(nn.Module):
    """Maps each key point to a mirror point in the missing part, by a per-point affine map.

    Args:
        width: Channels of a key point's feature.
        attention_width: Channels inside the attention.
        neighbor_count: The number of neighbors in the set abstraction and in the attention.
    """

    def __init__(self, width: int, attention_width: int, neighbor_count: int) -> None:
        super().__init__()
        self.neighbor_count = neighbor_count
        self.abstraction = KNNSetAbstraction(3, [width // 2, width], neighbor_count)
        self.transformer = PointTransformer(width, attention_width)
        self.widen = KaimingMLP([width, 2 * width, 4 * width], output="linear")
        self.affine = KaimingMLP(
            [8 * width, 4 * width, 2 * width, width, 4 * 3], output="precise", activation="leaky"
        )

    def forward(self, key_points: Tensor, partial: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the mirror points.

        Args:
            key_points: A sample of ``partial``, ``(B, K, 3)``.
            partial: ``(B, N, 3)``.

        Returns:
            The mirror points, ``(B, K, 3)``, and the key points' features, ``(B, K, width)``.
        """
        neighborhood = build_neighborhood(key_points, self.neighbor_count)
        features = self.transformer(neighborhood, self.abstraction(key_points, partial, partial))
        expanded = self.widen(features)
        transforms = self.affine(expanded, expanded.amax(1, keepdim=True)).unflatten(2, (4, 3))
        matrices = transforms[:, :, :3]  # (B, K, 3, 3), applied to row vectors
        translations = transforms[:, :, 3]
        return (key_points[..., None] * matrices).sum(2) + translations, features


@register_network("symmcompletion")
class SymmCompletion(CompletionNetwork):
    """Completion with symmetry guidance (Yan et al., AAAI 2025).

    The network joins key points of the input with their predicted mirror points, and upsamples
    that cloud twice.

    Args:
        input_points: N, the number of points that inputs are resampled to.
        key_points: K, the number of key points.
        factors: The upsampling factors of the two stages.
        width: Channels of the local features. Global attention has 2 and 4 times as many.
        attention_width: Channels inside the local attention.
        neighbours: The number of neighbors in the local attention.
        heads: The number of heads in the global attention.
        append_input: Append the input to the output, as the authors do on ShapeNet-55.
        scale: Inputs are multiplied by this factor, and outputs are divided by it.
    """

    fixed_frame = True
    padding = "zeros"

    def __init__(
        self,
        input_points: int = 2048,
        key_points: int = 512,
        factors: Sequence[int] = (2, 8),
        width: int = 128,
        attention_width: int = 64,
        neighbours: int = 16,
        heads: int = 4,
        append_input: bool = False,
        scale: float = 1.0,
    ) -> None:
        super().__init__()
        check_integer("input_points", input_points)
        check_integer("key_points", key_points)
        check_integer("width", width, 2)
        check_integer("attention_width", attention_width)
        check_integer("neighbours", neighbours)
        check_integer("heads", heads)
        check_number("scale", scale, MIN_INPUT_SCALE)
        for factor in factors:
            check_integer("factors", factor)
        if len(factors) != 2:
            raise InputError(f"factors must have two entries, got {list(factors)}")
        if 2 * width % heads:
            raise InputError(f"heads must divide 2 * width = {2 * width}, got {heads}")
        self.input_points = input_points
        self.key_points = key_points
        self.append_input = append_input
        self.scale = scale
        generated_count = 2 * key_points * factors[0] * factors[1]
        self.output_points = generated_count + (input_points if append_input else 0)

        self.symmetry = LocalSymmetryTransform(width, attention_width, neighbours)
        self.mirror_encoder = LocalEncoder(width, attention_width, neighbours)
        self.stages = nn.ModuleList(
            SymmetryGuidanceTransformer(factor, width, attention_width, neighbours, heads)
            for factor in factors
        )

    def forward(self, partial: Tensor) -> Completion:
        """Complete a batch of partial clouds.

        Args:
            partial: ``(B, N, 3)``, padded with zeros.

        Returns:
            ``(B, 2K * factors[0] * factors[1], 3)``, followed by the input if ``append_input`` is
            set. The stages are ``coarse``, ``(B, 2K, 3)``, and ``middle``, after one upsampling.
        """
        check_cloud("partial", partial)
        scaled = partial * self.scale
        key_points = sample_farthest_points(scaled, self.key_points, skip_origin=False)
        mirror_points, key_features = self.symmetry(key_points, scaled)
        coarse = torch.cat([mirror_points, key_points], dim=1)
        mirror_features = self.mirror_encoder(mirror_points)

        middle = self.stages[0](coarse, key_features, mirror_features)
        fine = self.stages[1](middle, key_features, mirror_features) / self.scale
        if self.append_input:
            fine = torch.cat([fine, partial], dim=1)
        return Completion(fine, {"coarse": coarse / self.scale, "middle": middle / self.scale})

    def predict(self, partial: Tensor, n_points: int | None = None) -> Tensor:  # type: ignore[override]
        """Complete a batch of partial clouds, without the zero padding of an appended input.

        Args:
            partial: ``(B, N, 3)``, padded with zeros.
            n_points: Ignored.

        Returns:
            The points of ``forward``, with copies of generated points in place of the padding.
        """
        points = self(partial).points
        if not self.append_input:
            return points
        input_count = partial.shape[1]
        generated = points[:, :-input_count]
        input_indices = torch.arange(input_count, device=points.device)
        copies = generated[:, input_indices * generated.shape[1] // input_count]  # evenly spaced
        is_valid = partial.any(2, keepdim=True)
        return torch.cat([generated, partial.where(is_valid, copies)], dim=1)
