"""MendNet, this library's own network."""

from pointmend.networks.mend.network import MendNet
from pointmend.networks.mend.solid import SolidMendNet

__all__ = ["MendNet", "SolidMendNet"]
