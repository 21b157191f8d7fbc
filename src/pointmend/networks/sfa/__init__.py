"""SFA: Zhang, Yan and Xiao, "Detail Preserved Point Cloud Completion via Separated Feature
Aggregation", ECCV 2020.

Section, equation and figure numbers in this package refer to that paper.

- ``network``: the overall architecture (Figure 2).
- ``feature_extraction``: multi-level feature extraction (Section 3.1).
- ``expansion``: separated feature aggregation and feature expansion (Sections 3.2 and 3.3).
- ``selection``: the sampling and the attention module of the refinement component (Section 3.4).

The loss of Section 3.5 is configured in ``conf/loss``.
"""

from pointmend.networks.sfa.network import SFA

__all__ = ["SFA"]
