"""PoinTr and AdaPoinTr.

- Yu et al., "PoinTr: Diverse Point Cloud Completion with Geometry-Aware Transformers", ICCV 2021.
- Yu et al., "AdaPoinTr: Diverse Point Cloud Completion with Adaptive Geometry-Aware
  Transformers", TPAMI 2023.
"""

from pointmend.networks.pointr import authors  # noqa: F401 (registers its checkpoint filters)
from pointmend.networks.pointr.adapointr import AdaPoinTr
from pointmend.networks.pointr.pointr import PoinTr

__all__ = ["AdaPoinTr", "PoinTr"]
