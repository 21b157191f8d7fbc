"""Completion networks as ``nn.Module``s. The default arguments give the published architectures."""

from pointmend.networks.base import Completion, CompletionNetwork
from pointmend.networks.baselines import FC, PCN, FoldingNet, TopNet
from pointmend.networks.blocks import set_fused
from pointmend.networks.mend import MendNet, SolidMendNet
from pointmend.networks.pointr import AdaPoinTr, PoinTr
from pointmend.networks.registry import create_network, list_models, register_network
from pointmend.networks.retrieval import Retrieval
from pointmend.networks.sfa import SFA
from pointmend.networks.snowflake import SeedFormer, SnowflakeNet
from pointmend.networks.symmcompletion import SymmCompletion
from pointmend.networks.vepcn import VEPCN

__all__ = [
    "FC",
    "PCN",
    "SFA",
    "VEPCN",
    "AdaPoinTr",
    "Completion",
    "CompletionNetwork",
    "FoldingNet",
    "MendNet",
    "PoinTr",
    "Retrieval",
    "SeedFormer",
    "SnowflakeNet",
    "SolidMendNet",
    "SymmCompletion",
    "TopNet",
    "create_network",
    "list_models",
    "register_network",
    "set_fused",
]
