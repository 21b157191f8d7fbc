"""VE-PCN: Wang, Ang and Lee, "Voxel-based Network for Shape Completion by Leveraging Edge
Generation", ICCV 2021.

Section, equation, figure and table numbers in this package refer to that paper. G is the grid
size, and volumes are ``(B, C, G, G, G)`` in channels-last memory format.

- ``network``: the overall architecture (Section 3.1, Figure 2).
- ``grid_transform``: the multi-scale grid transformation (Section 3.2, Figure 3).
- ``edge_generator``: the edge encoder and decoder (Sections 3.3.1 and 3.3.2).
- ``point_generator``: from a volume to points, for the edges and the shape (Section 3.3.3).
- ``shape_completion``: the shape encoder and the refinement modules (Section 3.4).
- ``outputs``: the per-cell predictions that the losses of Section 3.5 read.
- ``authors``: the conversion of the authors' checkpoint.
"""

from pointmend.networks.vepcn import authors  # noqa: F401 (registers its checkpoint filter)
from pointmend.networks.vepcn.network import VEPCN

__all__ = ["VEPCN"]
