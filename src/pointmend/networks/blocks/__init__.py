"""Building blocks that the networks share. Features are channels-last: ``(B, ..., C)``."""

from pointmend.networks.blocks.batch_norm import BatchNorm, normalise
from pointmend.networks.blocks.edge_conv import EdgeConv
from pointmend.networks.blocks.embedding import PointEmbedding
from pointmend.networks.blocks.folding import Folding, make_square_grid
from pointmend.networks.blocks.fusion import fusable, set_fused
from pointmend.networks.blocks.linear import KaimingLinear, Linear, precisely
from pointmend.networks.blocks.local_attention import LocalAttention
from pointmend.networks.blocks.mlp import KaimingMLP, PointMLP
from pointmend.networks.blocks.pointnet import StackedPointNet, TNet
from pointmend.networks.blocks.sampling import sample_farthest_indices, sample_farthest_points
from pointmend.networks.blocks.set_abstraction import (
    FeaturePropagation,
    KNNSetAbstraction,
    SetAbstraction,
)
from pointmend.networks.blocks.splitting import PointSplitting
from pointmend.networks.blocks.vector_attention import (
    Neighborhood,
    PointTransformer,
    VectorAttention,
    build_neighborhood,
)

__all__ = [
    "BatchNorm",
    "EdgeConv",
    "FeaturePropagation",
    "Folding",
    "KNNSetAbstraction",
    "KaimingLinear",
    "KaimingMLP",
    "Linear",
    "LocalAttention",
    "Neighborhood",
    "PointEmbedding",
    "PointMLP",
    "PointSplitting",
    "PointTransformer",
    "SetAbstraction",
    "StackedPointNet",
    "TNet",
    "VectorAttention",
    "build_neighborhood",
    "fusable",
    "make_square_grid",
    "normalise",
    "precisely",
    "sample_farthest_indices",
    "sample_farthest_points",
    "set_fused",
]
