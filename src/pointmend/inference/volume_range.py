"""The range that holds a shape's true volume nine times in ten, by quantile regression."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

WEIGHTS_PATH = Path(__file__).with_suffix(".json")  # written by scripts/fit_volume_range.py
LEVEL_LOGITS = (-2.0, 0.0, 2.0)  # occupancy probabilities of 12%, 50% and 88%

_MAX_LOG_RATIO = 3
_MEASURED_SURFACE_ERROR = 0.2  # in point spacings
_SATURATING_UNCERTAIN_VOLUME = 0.3  # relative; the learned margins shrink to 0 below it

_FLAT_SCAN_RAMP = (0.05, 0.2)  # of ``Evidence.scan_thickness``
_ONE_SIDED_RAMP = (0.65, 0.85)  # of the measured fraction
_RESOLVED_THICKNESS_RAMP = (1.0, 2.0)  # in cells; the grid thickens a wire or a sheet to about one
# One flat face shows nothing of the depth behind it. The range allows for this many face widths.
_MAX_HIDDEN_DEPTH = 1.5


class Evidence(NamedTuple):
    """What determines the accuracy of a mesh's volume, in any one unit of length.

    Attributes:
        volume: The mesh's volume.
        area: Its area.
        hull_volume: The volume of its convex hull.
        measured_area: The part of the area that the scan covers.
        spacing: The distance between the scan's points, which is at least its noise.
        cell_size: The resolution of the grid that the mesh was extracted from.
        uncertain_volume: The integral of the error bound over the area that is neither measured
            nor on the base plane.
        level_volumes: The volumes in which the field exceeds each of ``LEVEL_LOGITS``, ``(3,)``.
        scan_thickness: The ratio of the scan's smallest principal extent to its middle one.
        is_top_view: Whether the mesh is the extrusion of a top face, which may be a table's.
        has_support: Whether the plane that the object stands on is known.
    """

    volume: float
    area: float
    hull_volume: float
    measured_area: float
    spacing: float
    cell_size: float
    uncertain_volume: float
    level_volumes: np.ndarray
    scan_thickness: float
    is_top_view: bool
    has_support: bool


class RegressionInputs(NamedTuple):
    """The inputs of the regression, for one shape or with a leading dimension for several.

    Attributes:
        features: Scale-free, ``(..., F)``.
        learned_scale: From 0, for a shape that was measured entirely, to 1, ``(..., 1)``.
        min_margin: What the spacing of the points leaves open, ``(..., 1)``.
    """

    features: np.ndarray
    learned_scale: np.ndarray
    min_margin: np.ndarray

    @classmethod
    def from_evidence(cls, evidence: Evidence) -> "RegressionInputs":
        """Compute the inputs for one shape."""
        volume = max(evidence.volume, 1e-30)
        uncertain = evidence.uncertain_volume / volume
        shell = np.log1p(_MEASURED_SURFACE_ERROR * evidence.spacing * evidence.area / volume)
        outer, median, inner = evidence.level_volumes.clip(1e-30)
        ratios = [outer / median, inner / median, max(evidence.hull_volume / volume, 1)]
        features = [
            1,
            np.log1p(uncertain),
            shell,
            *np.log(ratios).clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO),
            evidence.measured_area / evidence.area,
            evidence.is_top_view,
            evidence.has_support,
        ]
        learned_scale = (uncertain / (uncertain + _SATURATING_UNCERTAIN_VOLUME)) ** 0.5
        return cls(np.array(features, float), np.array([learned_scale]), np.array([shell]))

    def predict_log_ratios(self, weights: np.ndarray) -> np.ndarray:
        """Predict the 5% and 95% quantiles of the logarithm of the true over the mesh's volume.

        Args:
            weights: ``(F, 2)``.

        Returns:
            A negative and a positive value, ``(..., 2)``.
        """
        margins = self.min_margin + self.learned_scale * np.logaddexp(0, self.features @ weights)
        return margins * (-1, 1)


@cache
def _load_weights() -> np.ndarray:
    """Read the regression weights, ``(F, 2)``, that were fitted for the shipped model."""
    return np.array(json.loads(WEIGHTS_PATH.read_text()))


def compute_volume_range(evidence: Evidence) -> tuple[float, float]:
    """Compute the 90% range of the true volume.

    Args:
        evidence: From ``Surface.summarize_evidence``.

    Returns:
        The lower and the upper end.
    """
    volume = max(evidence.volume, 1e-30)
    log_ratios = RegressionInputs.from_evidence(evidence).predict_log_ratios(_load_weights())
    lower, upper = volume * np.exp(log_ratios)

    # Flat faces and wires are too rare among the fitted shapes to be learned from them.
    flatness = np.interp(evidence.scan_thickness, _FLAT_SCAN_RAMP, (1, 0))
    one_sidedness = np.interp(evidence.measured_area / evidence.area, _ONE_SIDED_RAMP, (1, 0))
    depth_ambiguity = flatness * one_sidedness
    upper = max(upper, volume + _MAX_HIDDEN_DEPTH * depth_ambiguity * evidence.measured_area**1.5)
    # Where the scan or the grid does not resolve the thickness, it can be arbitrarily small.
    cell_count = 2 * volume / (evidence.area * evidence.cell_size)
    resolved = min(np.interp(cell_count, _RESOLVED_THICKNESS_RAMP, (0, 1)), 1 - depth_ambiguity)
    return float(resolved * lower), float(upper)
