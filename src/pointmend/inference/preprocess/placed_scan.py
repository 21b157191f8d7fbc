"""A scan after preprocessing, with the transforms between its frame and the network's."""

from dataclasses import dataclass, replace

import numpy as np

from pointmend.geometry.geodetic import LocalMetricFrame
from pointmend.inference.preprocess.cleaning import ScanRows, clean
from pointmend.inference.preprocess.pose import find_up, place
from pointmend.io.coordinates import check_precision
from pointmend.networks import CompletionNetwork
from pointmend.structures import PointCloud
from pointmend.structures.similarity import UPRIGHT_ROTATIONS

_MAX_COORDINATE = 1e6  # in sizes of the shape; keeps an outlier's coordinates within float32


@dataclass
class PlacedScan:
    """A cloud after ``clean`` and ``place``.

    Attributes:
        cloud: The scan, in its own coordinates.
        metric_frame: Converts its coordinates to meters first, if they are in degrees.
        rows: The result of ``clean``.
        frame: As for ``place``.
        up: As for ``place``.
        locator: As for ``place``.
        is_up_estimated: Whether neither the caller nor the file gave ``up``.
        placement: The result of ``place``.
        sample: The points of ``rows.sample``, in the network's frame.
        core: The points of ``rows.core``, in the network's frame.
        outliers: The points of ``rows.outliers``, in the network's frame.
    """

    cloud: PointCloud
    metric_frame: LocalMetricFrame | None
    rows: ScanRows
    frame: str
    up: str
    locator: CompletionNetwork | None
    is_up_estimated: bool = False

    def __post_init__(self) -> None:
        points = self.cloud.points
        core = self._convert_to_meters(points[self.rows.core])
        self.placement = place(core, self.frame, self.up, self.locator)
        self.sample = self.enter(points[self.rows.sample])
        self.core = self.enter(points[self.rows.core])
        self.outliers = self.enter(points[self.rows.outliers])

    @classmethod
    def from_cloud(
        cls,
        cloud: PointCloud,
        *,
        sample_points: int,
        core_points: int,
        frame: str,
        up: str | None,
        network: CompletionNetwork,
        locator: CompletionNetwork | None,
    ) -> "PlacedScan":
        """Clean a cloud, determine its up axis, and place it.

        Args:
            cloud: The result of ``convert_to_cloud``.
            sample_points: As for ``clean``.
            core_points: As for ``clean``.
            frame: As for ``place``.
            up: The up axis. None takes the cloud's own, or the one that degrees or the canonical
                frame imply, and otherwise estimates it.
            network: Estimates the up axis if there is no ``locator``.
            locator: Estimates the up axis and the pose, for a network that cannot.

        Returns:
            The placed scan.
        """
        metric_frame = (
            LocalMetricFrame.from_points(cloud.points, cloud.unit) if cloud.degrees else None
        )
        points = cloud.points if metric_frame is None else metric_frame.enter(cloud.points)
        rows = clean(points, sample_points, core_points, cloud.usable_mask)
        check_precision(cloud.points[rows.core], 1 if metric_frame is None else metric_frame.scale)
        up = up or cloud.up
        is_up_estimated = not (up or cloud.degrees or frame == "canonical")
        if not up:
            if cloud.degrees:
                up = "z"
            elif frame == "canonical":
                up = "y"
            else:
                up = find_up(network if locator is None else locator, points[rows.core])
        return cls(cloud, metric_frame, rows, frame, up, locator, is_up_estimated)

    @property
    def up_directions(self) -> np.ndarray:
        """The directions that may be up, in the network's frame, ``(U, 3)``.

        The estimate for a box or a pile is unreliable, so the two usual axes are candidates too.
        """
        axes = dict.fromkeys([self.up, "z", "y"] if self.is_up_estimated else [self.up])
        return np.stack([UPRIGHT_ROTATIONS[axis][1] for axis in axes]) @ self.placement.rotation

    def restore_outliers(self, mask: np.ndarray) -> "PlacedScan":
        """Add some outliers to the core, and place the scan again.

        Args:
            mask: True for the outliers to restore, ``(len(outliers),)``.

        Returns:
            A new placed scan.
        """
        core = np.union1d(self.rows.core, self.rows.outliers[mask])
        return replace(self, rows=self.rows._replace(core=core, outliers=self.rows.outliers[~mask]))

    def enter(self, points: np.ndarray) -> np.ndarray:
        """Transform points into the network's frame.

        Args:
            points: In the cloud's coordinates, ``(N, 3)``.

        Returns:
            ``(N, 3)``, clipped so that they are finite in float32.
        """
        placed = self.placement.enter(self._convert_to_meters(points))
        return placed.clip(-_MAX_COORDINATE, _MAX_COORDINATE)

    def enter_optional(self, points: np.ndarray | None, point_count: int) -> np.ndarray:
        """Transform points that may be unknown into the network's frame.

        Args:
            points: ``3 * point_count`` values in the cloud's coordinates, or None.
            point_count: The number of points.

        Returns:
            ``(point_count, 3)``, which is NaN if ``points`` is None.
        """
        if points is None:
            return np.full((point_count, 3), np.nan)
        return self.enter(np.asarray(points, float).reshape(point_count, 3))

    def leave(self, points: np.ndarray) -> np.ndarray:
        """Transform points back to the cloud's coordinates.

        Args:
            points: In the network's frame, ``(N, 3)``.

        Returns:
            ``(N, 3)``.
        """
        points = self.placement.leave(points)
        return points if self.metric_frame is None else self.metric_frame.leave(points)

    def _convert_to_meters(self, points: np.ndarray) -> np.ndarray:
        """Convert ``points``, ``(N, 3)``, if the cloud is in degrees."""
        return points if self.metric_frame is None else self.metric_frame.enter(points)
