"""The PoinTr network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pointmend import ops
from pointmend.errors import check_integer
from pointmend.networks.base import Completion
from pointmend.networks.blocks import (
    BatchNorm,
    KaimingMLP,
    make_square_grid,
    sample_farthest_indices,
)
from pointmend.networks.pointr.base import PointProxyNetwork, build_batch_norm_mlp
from pointmend.networks.registry import register_network
from pointmend.ops.batches import check_cloud


@register_network("pointr")
class PoinTr(PointProxyNetwork):
    """Completion as set-to-set translation with a transformer (Yu et al., ICCV 2021).

    The network translates the point proxies of the input into those of the missing part, and
    folds a patch from each.

    Args:
        input_points: N, the number of points that inputs are resampled to.
        sampled: The number of points in the two middle edge convolutions.
        centres: T, the number of encoder tokens.
        queries: Q, the number of decoder tokens, one per patch.
        edge_widths: Channels of the input projection and of the four edge convolutions.
        width: Channels of a token.
        heads: The number of attention heads.
        depths: The number of encoder blocks and of decoder blocks.
        code_width: Channels of the global features.
        fold_widths: Hidden channels of each of the two folding MLPs.
        fold_side: A patch has ``fold_side²`` points.
        scale: Inputs are multiplied by this factor, and outputs are divided by it.
    """

    grid: Tensor

    def __init__(
        self,
        input_points: int = 2048,
        sampled: int = 512,
        centres: int = 128,
        queries: int = 224,
        edge_widths: Sequence[int] = (8, 32, 64, 64, 128),
        width: int = 384,
        heads: int = 6,
        depths: Sequence[int] = (6, 8),
        code_width: int = 1024,
        fold_widths: Sequence[int] = (256, 128),
        fold_side: int = 8,
        scale: float = 1.0,
    ) -> None:
        super().__init__(
            input_points=input_points,
            sampled=sampled,
            centres=centres,
            queries=queries,
            edge_widths=edge_widths,
            width=width,
            heads=heads,
            depths=depths,
            code_width=code_width,
            scale=scale,
            qkv_bias=False,
            norm_eps=1e-5,
        )
        check_integer("fold_side", fold_side)
        self.position = build_batch_norm_mlp([3, edge_widths[-1], width])
        self.embedding = build_batch_norm_mlp([edge_widths[-1], width, width])
        self.code = build_batch_norm_mlp([width, code_width, code_width])
        self.predictor = KaimingMLP([code_width, code_width, 3 * queries], output="precise")
        self.query = KaimingMLP(
            [code_width + 3, code_width, code_width, width], output="linear", activation="leaky"
        )
        # The first fold reads the 2D grid, and the second reads the first one's 3D output.
        self.folds = nn.ModuleList(
            KaimingMLP([dimension + width, *fold_widths, 3], output="precise", norm=BatchNorm)
            for dimension in (2, 3)
        )
        self.register_buffer("grid", make_square_grid(fold_side, extent=1), persistent=False)

        self._initialize_normal([self.predictor])
        xavier_modules = [self.dgcnn.lift, self.position, self.embedding, self.code, self.query]
        for layer in nn.ModuleList(xavier_modules).modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_normal_(layer.weight)

    def forward(self, partial: Tensor) -> Completion:
        """Complete a batch of partial clouds.

        Args:
            partial: ``(B, N, 3)``, padded with zeros.

        Returns:
            The patches followed by the input, ``(B, Q * fold_side² + N, 3)``. The stage
            ``coarse``, ``(B, 2Q, 3)``, has the patch centers and Q farthest points of the input.
        """
        check_cloud("partial", partial)
        scaled = partial * self.scale
        # Every smaller farthest point sample is a prefix of this one.
        order = sample_farthest_indices(scaled, max(self.sampled, self.queries))
        centers = ops.gather(scaled, order[:, : self.centres])  # (B, T, 3)
        local_features = self.dgcnn(scaled, order[:, : self.sampled], self.centres)
        proxies = self.embedding(local_features)  # (B, T, width)
        memory = self.encode_proxies(proxies, centers, self.position(centers))

        global_feature = self.code.max_pooled(memory)  # (B, code_width)
        query_points = self.predictor(global_feature).unflatten(1, (-1, 3))  # (B, Q, 3)
        queries = self.query(global_feature[:, None], query_points)  # (B, Q, width)
        patch_features = self.decode_queries(queries, query_points, memory, centers)

        offsets = self.grid
        for fold in self.folds:
            offsets = fold(offsets, patch_features[:, :, None])  # (B, Q, fold_side², 3)
        patches = (query_points[:, :, None] + offsets).flatten(1, 2)

        input_sample = ops.gather(partial, order[:, : self.queries])
        coarse = torch.cat([query_points / self.scale, input_sample], dim=1)
        return Completion(torch.cat([patches / self.scale, partial], dim=1), {"coarse": coarse})

    def predict(self, partial: Tensor, n_points: int | None = None) -> Tensor:  # type: ignore[override]
        """Complete a batch of partial clouds, without the input's zero padding.

        The padding moves to the end, and is replaced by copies of evenly spaced valid points.

        Args:
            partial: ``(B, N, 3)``, padded with zeros.
            n_points: Ignored.

        Returns:
            ``(B, Q * fold_side² + N, 3)``. ``predicted_lengths`` counts the valid points.
        """
        points = self(partial).points
        total_count = points.shape[1]
        patches = points[:, : total_count - partial.shape[1]]
        padding_last = (~partial.any(2)).int().argsort(dim=1, stable=True)
        points = torch.cat([patches, ops.gather(partial, padding_last)], dim=1)

        indices = torch.arange(total_count, device=points.device)
        valid_count = self.predicted_lengths(partial)[:, None]
        padding_count = total_count - valid_count
        # Padding row p copies the valid row at (p + 0.5) / padding_count of the valid range.
        numerators = (2 * (indices - valid_count) + 1) * valid_count
        copy_indices = numerators // (2 * padding_count).clamp_min(1)
        return ops.gather(points, indices.where(indices < valid_count, copy_indices))

    def predicted_lengths(self, partial: Tensor) -> Tensor:
        """Count the points of ``predict(partial)`` that do not replace padding.

        Args:
            partial: ``(B, N, 3)``, padded with zeros.

        Returns:
            ``(B,)``.
        """
        return self.queries * len(self.grid) + partial.any(2).sum(1)
