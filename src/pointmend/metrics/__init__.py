"""Exact completion metrics, and the conventions by which benchmarks report them."""

from pointmend.metrics.conventions import PCN_CONVENTION, Convention
from pointmend.metrics.diversity import total_mutual_difference, unidirectional_hausdorff
from pointmend.metrics.protocols import BenchmarkProtocol
from pointmend.metrics.scores import CompletionScores, score_clouds
from pointmend.metrics.surfaces import density_aware_chamfer, normal_consistency

__all__ = [
    "PCN_CONVENTION",
    "BenchmarkProtocol",
    "CompletionScores",
    "Convention",
    "density_aware_chamfer",
    "normal_consistency",
    "score_clouds",
    "total_mutual_difference",
    "unidirectional_hausdorff",
]
