"""Named loss terms and their weighted sum."""

from pointmend.losses.cells import Density, Locality, Occupancy
from pointmend.losses.comparison import Comparison
from pointmend.losses.coverage import PartialMatching, ThinnedChamfer
from pointmend.losses.terms import EMD, Chamfer, Function, SampledChamfer, Sharp, Term
from pointmend.losses.uniformity import Crowding, Repulsion
from pointmend.losses.weighted import Loss, Ramp, WeightedLoss, as_loss

__all__ = [
    "EMD",
    "Chamfer",
    "Comparison",
    "Crowding",
    "Density",
    "Function",
    "Locality",
    "Loss",
    "Occupancy",
    "PartialMatching",
    "Ramp",
    "Repulsion",
    "SampledChamfer",
    "Sharp",
    "Term",
    "ThinnedChamfer",
    "WeightedLoss",
    "as_loss",
]
