"""SymmCompletion: Yan et al., "SymmCompletion: High-Fidelity and High-Consistency Point Cloud
Completion with Symmetry Guidance", AAAI 2025."""

from pointmend.networks.symmcompletion import authors  # noqa: F401 (registers its checkpoint filter)
from pointmend.networks.symmcompletion.network import SymmCompletion

__all__ = ["SymmCompletion"]
