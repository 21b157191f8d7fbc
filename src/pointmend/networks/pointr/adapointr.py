"""The AdaPoinTr network."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from pointmend import ops
from pointmend.errors import check_integer
from pointmend.networks.base import Completion, TrainingBatch
from pointmend.networks.blocks import KaimingMLP, precisely, sample_farthest_indices
from pointmend.networks.pointr.base import PointProxyNetwork
from pointmend.networks.registry import register_network
from pointmend.ops.batches import check_cloud

_NOISE_STD = 0.01
_MAX_NOISE = 0.05
_DENOISING_LOSS_WEIGHT = 0.5


def _build_gelu_mlp(
    widths: Sequence[int], output: Literal["linear", "precise"] = "linear"
) -> KaimingMLP:
    """Build an MLP with GELU between its layers."""
    return KaimingMLP(widths, output, activation="gelu")


@register_network("adapointr")
class AdaPoinTr(PointProxyNetwork):
    """PoinTr with adaptive queries and a denoising task (Yu et al., TPAMI 2023).

    The network generates the entire shape. It selects its queries among predicted points and
    input points. In training, it also reconstructs the surface around noisy input points.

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
        patch_points: P, the number of points in a patch.
        denoising_queries: D, the number of noisy queries in training. 0 disables denoising.
        scale: Inputs are multiplied by this factor, and outputs are divided by it.
    """

    def __init__(
        self,
        input_points: int = 2048,
        sampled: int = 512,
        centres: int = 256,
        queries: int = 512,
        edge_widths: Sequence[int] = (8, 32, 64, 64, 128),
        width: int = 384,
        heads: int = 6,
        depths: Sequence[int] = (6, 8),
        code_width: int = 1024,
        patch_points: int = 32,
        denoising_queries: int = 64,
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
            qkv_bias=True,
            norm_eps=1e-6,
        )
        check_integer("patch_points", patch_points)
        check_integer("denoising_queries", denoising_queries, 0)
        check_integer("code_width", code_width, 4)
        self.patch_points = patch_points
        self.denoising_queries = denoising_queries
        self.position = _build_gelu_mlp([3, edge_widths[-1], width])
        self.embedding = _build_gelu_mlp([edge_widths[-1], code_width // 2, width])
        self.code = _build_gelu_mlp([width, code_width, code_width])
        self.predictor = _build_gelu_mlp([code_width, code_width, 3 * queries], "precise")
        self.ranking = _build_gelu_mlp([3, code_width // 4, code_width // 4, 1])
        self.ranking.requires_grad_(False)  # only the order of its scores is used
        self.query = _build_gelu_mlp([code_width + 3, code_width, code_width, width])
        self.head = _build_gelu_mlp([2 * width, code_width // 2, 3 * patch_points], "precise")
        self._initialize_normal(
            [self.position, self.embedding, self.code, self.predictor, self.ranking, self.query]
        )

    def forward(self, partial: Tensor) -> Completion:
        """Complete a batch of partial clouds.

        Args:
            partial: ``(B, N, 3)``, padded with zeros.

        Returns:
            The patches, ``(B, Q * P, 3)``. The stage ``coarse``, ``(B, Q, 3)``, has their centers.
        """
        query_points, patches = self._generate_patches(partial)
        return Completion(patches.flatten(1, 2), {"coarse": query_points})

    def training_forward(self, batch: TrainingBatch, noise: Tensor | None = None) -> Completion:
        """Complete a training batch, and compute the denoising loss.

        Args:
            batch: The partial clouds and their targets.
            noise: The offsets of the noisy queries, ``(B, D, 3)``. None samples them.

        Returns:
            The result of ``forward``, with the loss ``denoising``: the Chamfer distance between
            the patches of the noisy queries and the target points nearest to those queries.
        """
        partial = batch.partial
        target = batch.complete
        if noise is None:
            if not self.denoising_queries:
                return self(partial)
            noise = torch.randn_like(partial[:, :1].expand(-1, self.denoising_queries, -1))
            noise = (_NOISE_STD * noise).clamp(-_MAX_NOISE, _MAX_NOISE)
        query_points, patches = self._generate_patches(partial, noise)

        noisy_points = query_points[:, self.queries :].detach()
        denoised = patches[:, self.queries :].flatten(1, 2)
        neighbor_count = min(self.patch_points, target.shape[1])
        _, indices = ops.knn(noisy_points, target, neighbor_count, lengths=batch.target_lengths)
        denoising_loss = ops.chamfer(denoised, ops.gather(target, indices.flatten(1)))
        return Completion(
            patches[:, : self.queries].flatten(1, 2),
            {"coarse": query_points[:, : self.queries]},
            losses={"denoising": denoising_loss},
            loss_weights={"denoising": _DENOISING_LOSS_WEIGHT},
        )

    def _generate_patches(
        self, partial: Tensor, noise: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the query points, ``(B, Q + D, 3)``, and their patches, ``(B, Q + D, P, 3)``."""
        check_cloud("partial", partial)
        scaled = partial * self.scale
        denoising_count = 0 if noise is None else noise.shape[1]
        # Every smaller farthest point sample is a prefix of this one.
        sample_count = max(self.sampled, self.queries // 2, denoising_count)
        order = sample_farthest_indices(scaled, sample_count)
        input_sample = ops.gather(scaled, order)
        centers = input_sample[:, : self.centres]  # (B, T, 3)
        local_features = self.dgcnn(scaled, order[:, : self.sampled], self.centres)
        proxies = self.embedding(local_features) + self.position(centers)  # (B, T, width)
        memory = self.encode_proxies(proxies, centers)

        global_feature = self.code.max_pooled(memory)  # (B, code_width)
        query_points = self._select_query_points(global_feature, input_sample)  # (B, Q, 3)
        if noise is not None:
            noisy_points = input_sample[:, :denoising_count] + noise
            query_points = torch.cat([query_points, noisy_points], dim=1)
        queries = self.query(global_feature[:, None], query_points)
        features = self.decode_queries(queries, query_points, memory, centers, denoising_count)

        offsets = self.head(features.amax(1, keepdim=True), features).unflatten(2, (-1, 3))
        patches = query_points[:, :, None] + offsets
        return query_points / self.scale, patches / self.scale

    def _select_query_points(self, global_feature: Tensor, input_sample: Tensor) -> Tensor:
        """Rank Q predicted points and Q / 2 input points, and keep the top Q: ``(B, Q, 3)``."""
        predicted = self.predictor(global_feature).unflatten(1, (-1, 3))
        candidates = torch.cat([predicted, input_sample[:, : self.queries // 2]], dim=1)
        # The released code's sigmoid keeps the order, but rounds many scores to the same value.
        scores = precisely(self.ranking, candidates.detach())[..., 0]
        ranking = scores.argsort(dim=1, descending=True, stable=True)
        return ops.gather(candidates, ranking[:, : self.queries])
