"""The parts that PoinTr and AdaPoinTr share: the DGCNN and the transformer encoder and decoder."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pointmend import ops
from pointmend.errors import InputError, check_integer, check_number
from pointmend.networks.base import MIN_INPUT_SCALE, CompletionNetwork
from pointmend.networks.blocks import BatchNorm, EdgeConv, KaimingMLP, precisely
from pointmend.networks.pointr.transformer import DecoderBlock, EncoderBlock

_DGCNN_LAYER_COUNT = 4
_DGCNN_NEIGHBOR_COUNT = 16
_DGCNN_NORM_GROUP_COUNT = 4
_TOKEN_NEIGHBOR_COUNT = 8
_PUBLISHED_WIDTH = 384
_PUBLISHED_INIT_STD = 0.02


def _find_neighbors(query: Tensor, points: Tensor, neighbor_count: int) -> Tensor:
    """Index the nearest ``points``, ``(B, M, 3)``, of ``query``, ``(B, N, 3)``: ``(B, N, K)``."""
    _, indices = ops.knn(query.detach(), points.detach(), min(neighbor_count, points.shape[1]))
    return indices


def build_batch_norm_mlp(widths: Sequence[int]) -> KaimingMLP:
    """Build an MLP with batch norm and leaky ReLU between its layers.

    Args:
        widths: The input channels, followed by the output channels of each layer.

    Returns:
        The MLP, whose last layer has no norm or activation.
    """
    return KaimingMLP(widths, output="linear", norm=BatchNorm, activation="leaky")


class DGCNN(nn.Module):
    """Four edge convolutions, of which the second and the fourth downsample the cloud.

    Args:
        widths: Channels of the input projection and of each edge convolution.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.lift = nn.Linear(3, widths[0])
        self.layers = nn.ModuleList(
            EdgeConv(in_width, out_width, _DGCNN_NORM_GROUP_COUNT)
            for in_width, out_width in pairwise(widths)
        )

    def forward(self, points: Tensor, sample_indices: Tensor, center_count: int) -> Tensor:
        """Compute local features at the centers of the point proxies.

        Args:
            points: ``(B, N, 3)``.
            sample_indices: A farthest point sample of ``points``, ``(B, S)``.
            center_count: T. The centers are the first T sampled points.

        Returns:
            ``(B, T, widths[-1])``.
        """
        # A downsampling layer reuses the neighbors that the layer before it found.
        features = precisely(self.lift, points)
        neighbors = _find_neighbors(points, points, _DGCNN_NEIGHBOR_COUNT)
        features = self.layers[0](features, features, neighbors)  # N points
        features = self.layers[1](
            ops.gather(features, sample_indices), features, ops.gather(neighbors, sample_indices)
        )  # S points

        sampled = ops.gather(points, sample_indices)
        neighbors = _find_neighbors(sampled, sampled, _DGCNN_NEIGHBOR_COUNT)
        features = self.layers[2](features, features, neighbors)
        return self.layers[3](features[:, :center_count], features, neighbors[:, :center_count])


class PointProxyNetwork(CompletionNetwork):
    """A transformer from the point proxies of the input to one proxy per output patch.

    A point proxy is a token that represents the region around a center point. ``PoinTr``
    describes the arguments that are not listed here.

    Args:
        qkv_bias: Whether the query, key and value projections have a bias.
        norm_eps: The epsilon of the layer norms.
    """

    fixed_frame = True
    padding = "zeros"

    def __init__(
        self,
        *,
        input_points: int,
        sampled: int,
        centres: int,
        queries: int,
        edge_widths: Sequence[int],
        width: int,
        heads: int,
        depths: Sequence[int],
        code_width: int,
        scale: float,
        qkv_bias: bool,
        norm_eps: float,
    ) -> None:
        super().__init__()
        check_integer("input_points", input_points)
        check_integer("centres", centres)
        check_integer("queries", queries)
        check_integer("width", width)
        check_integer("heads", heads)
        check_integer("sampled", sampled, centres)
        check_number("scale", scale, MIN_INPUT_SCALE)
        if width % heads:
            raise InputError(f"width must be a multiple of heads, got {width} and {heads}")
        if len(edge_widths) != 1 + _DGCNN_LAYER_COUNT:
            raise InputError(
                f"edge_widths must have {1 + _DGCNN_LAYER_COUNT} entries, got {list(edge_widths)}"
            )
        if len(depths) != 2 or min(depths) < 1:
            raise InputError(f"depths must be two positive integers, got {list(depths)}")
        self.input_points = input_points
        self.sampled = sampled
        self.centres = centres
        self.queries = queries
        self.width = width
        self.scale = scale

        encoder_depth, decoder_depth = depths
        self.dgcnn = DGCNN(edge_widths)
        self.encoder = nn.ModuleList(
            EncoderBlock(width, heads, qkv_bias, norm_eps, use_edge_conv=index == 0)
            for index in range(encoder_depth)
        )
        self.decoder = nn.ModuleList(
            DecoderBlock(width, heads, qkv_bias, norm_eps, use_edge_conv=index == 0)
            for index in range(decoder_depth)
        )
        self.summary = build_batch_norm_mlp([width, code_width, code_width])
        self.reduce = KaimingMLP([code_width + width + 3, width], output="linear")

    def _initialize_normal(self, extra_modules: Iterable[nn.Module]) -> None:
        """Give the transformer's linear layers, and those of ``extra_modules``, normal weights.

        The standard deviation is 0.02 at the published width, with the same gain at any other.
        """
        std = _PUBLISHED_INIT_STD * (_PUBLISHED_WIDTH / self.width) ** 0.5
        for layer in nn.ModuleList([self.encoder, self.decoder, *extra_modules]).modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=std)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def encode_proxies(
        self, proxies: Tensor, centers: Tensor, position_embedding: Tensor | None = None
    ) -> Tensor:
        """Run the transformer encoder.

        Args:
            proxies: ``(B, T, width)``.
            centers: Their positions, ``(B, T, 3)``.
            position_embedding: ``(B, T, width)``, added before every block, or None.

        Returns:
            The decoder's memory, ``(B, T, width)``.
        """
        neighbors = _find_neighbors(centers, centers, _TOKEN_NEIGHBOR_COUNT)
        for block in self.encoder:
            if position_embedding is not None:
                proxies = proxies + position_embedding
            proxies = block(proxies, neighbors)
        return proxies

    def decode_queries(
        self,
        queries: Tensor,
        query_points: Tensor,
        memory: Tensor,
        centers: Tensor,
        denoising_count: int = 0,
    ) -> Tensor:
        """Run the transformer decoder, and add global context to its outputs.

        Args:
            queries: ``(B, Q, width)``.
            query_points: Their positions, the patch centers, ``(B, Q, 3)``.
            memory: The output of the encoder, ``(B, T, width)``.
            centers: Its positions, ``(B, T, 3)``.
            denoising_count: The number of trailing queries that the other queries neither attend
                to nor have as neighbors.

        Returns:
            A feature for each patch, ``(B, Q, width)``.
        """
        regular_count = query_points.shape[1] - denoising_count
        regular_points = query_points[:, :regular_count]
        neighbor_count = min(_TOKEN_NEIGHBOR_COUNT, regular_count)
        query_neighbors = _find_neighbors(regular_points, regular_points, neighbor_count)
        if denoising_count:
            noisy_points = query_points[:, regular_count:]
            noisy_neighbors = _find_neighbors(noisy_points, query_points, neighbor_count)
            query_neighbors = torch.cat([query_neighbors, noisy_neighbors], dim=1)
        memory_neighbors = _find_neighbors(query_points, centers, _TOKEN_NEIGHBOR_COUNT)

        for block in self.decoder:
            queries = block(queries, query_neighbors, memory, memory_neighbors, denoising_count)
        global_feature = self.summary.max_pooled(queries)[:, None]  # (B, 1, code_width)
        return self.reduce(global_feature, queries, query_points)
