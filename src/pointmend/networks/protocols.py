"""Optional capabilities of a completion network.

A network has a capability if it defines the method; it need not inherit from the protocol. Callers
test for one with ``isinstance``. Each method may also return None, for a network whose constructor
arguments disable the capability.
"""

from typing import Protocol, runtime_checkable

from torch import Tensor

from pointmend.structures import Similarity

__all__ = ["PoseEstimator", "Solid", "SolidPredictor", "UpAxisEstimator"]


class Solid(Protocol):
    """A batch of completed shapes as occupancy fields, in the frame of the network's input."""

    @property
    def points(self) -> Tensor:
        """The points that the network predicts for the same shapes, ``(B, M, 3)``."""

    def only(self, index: int, /) -> "Solid":
        """Select one shape of the batch.

        Args:
            index: The shape's index in the batch.

        Returns:
            A batch of that one shape.
        """

    def field(self, queries: Tensor, /) -> tuple[Tensor, Tensor]:
        """Evaluate the fields.

        Args:
            queries: Positions, ``(B, Q, 3)``.

        Returns:
            Values that are positive inside the shape, ``(B, Q)``, and error bounds, ``(B, Q)``:
            the 90% quantile of the distance from such a surface point to the true surface.
        """


@runtime_checkable
class SolidPredictor(Protocol):
    """A network that predicts occupancy fields, from which ``complete`` extracts meshes."""

    def solid(
        self,
        partial: Tensor,
        placed: bool,
        viewpoint: Tensor | None = None,
        support: Tensor | None = None,
    ) -> Solid | None:
        """Predict the complete shapes as occupancy fields.

        Args:
            partial: Scans, ``(B, N, 3)``.
            placed: True if the scans are in the canonical frame, as for ``predict``. False if
                their pose is unknown, as for ``predict_unplaced``.
            viewpoint: Sensor positions, ``(B, 1, 3)``, with NaN where unknown.
            support: A point of each supporting plane and a point straight above it,
                ``(B, 2, 3)``, with NaN where unknown.

        Returns:
            The shapes, or None if the network has no field.
        """


@runtime_checkable
class PoseEstimator(Protocol):
    """A network that estimates the canonical frame of a scan."""

    def locate(self, partial: Tensor) -> Similarity[Tensor] | None:
        """Estimate the canonical frame of scans with an unknown heading and extent.

        Args:
            partial: Upright scans, ``(B, N, 3)``, each normalized to its own bounding box.

        Returns:
            The B frames, or None if the network cannot estimate them.
        """


@runtime_checkable
class UpAxisEstimator(Protocol):
    """A network that estimates which axis of a scan points up."""

    def up_scores(self, partial: Tensor) -> Tensor | None:
        """Score each signed axis as the up axis.

        Args:
            partial: Scans, ``(B, N, 3)``, each normalized to its own bounding box.

        Returns:
            Log-probabilities of x, y, z, -x, -y and -z, ``(B, 6)``, or None if the network cannot
            estimate them.
        """
