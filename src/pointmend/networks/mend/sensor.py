"""Optional inputs of MendNet: the sensor's position, and the plane that supports the object."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pointmend.networks.mend.local_features import LOCAL_FEATURE_COUNT, LocalFeatures
from pointmend.structures import Similarity

SENSOR_FEATURE_COUNT = 9
_FINE_HEIGHT_SCALE = 0.02
_COARSE_HEIGHT_SCALE = 0.15


class SensorContext(NamedTuple):
    """The viewpoint and the supporting plane of each scan, with NaN where unknown.

    Attributes:
        viewpoint: ``(B, 1, 3)``.
        support: A point of the supporting plane and a point straight above it, ``(B, 2, 3)``.
    """

    viewpoint: Tensor
    support: Tensor

    @staticmethod
    def for_scans(
        scans: Tensor, viewpoint: Tensor | None = None, support: Tensor | None = None
    ) -> "SensorContext":
        """Create a context with the batch size, dtype and device of ``scans``.

        Args:
            scans: ``(B, N, 3)``.
            viewpoint: ``(B, 1, 3)``, or None if unknown for all scans.
            support: ``(B, 2, 3)``, or None if unknown for all scans.

        Returns:
            The context.
        """
        unknown = scans.new_full((scans.shape[0], 2, 3), torch.nan)
        return SensorContext(
            unknown[:, :1] if viewpoint is None else viewpoint.to(scans),
            unknown if support is None else support.to(scans),
        )

    def transform_to(self, frame: Similarity[Tensor]) -> "SensorContext":
        """Express the context in another frame.

        Args:
            frame: One frame for each scan.

        Returns:
            The context in ``frame``.
        """
        return SensorContext(frame.enter(self.viewpoint), frame.enter(self.support))

    def append_features(self, local: LocalFeatures, queries: Tensor) -> LocalFeatures:
        """Append ``SENSOR_FEATURE_COUNT`` channels, which are 0 where the context is unknown.

        They hold the direction to the sensor, whether the scan lies in front of or behind the
        query along it, the height above the support, and a validity flag for each of the inputs.

        Args:
            local: The features of ``queries``.
            queries: ``(B, Q, 3)``.

        Returns:
            ``local`` with the additional channels.
        """
        queries = queries.detach().mT
        features = local.features.mT
        to_sensor = self.viewpoint.mT - queries
        to_sensor = to_sensor * to_sensor.square().sum(1, keepdim=True).rsqrt()
        unmirrored = features.unflatten(1, (LOCAL_FEATURE_COUNT, -1))[:, :, 0]
        to_scan = unmirrored[:, :6].unflatten(1, (2, 3))  # to the nearest point, and to its plane
        base, above = self.support.mT.split(1, 2)
        up = functional.normalize(above - base, dim=1)
        height = ((queries - base) * up).sum(1, keepdim=True)
        channels = [
            to_sensor,
            2 * (to_scan * to_sensor[:, None]).sum(2),
            0 * to_sensor[:, :1] + 1,  # the product propagates NaN, so this flag is 0 if unknown
            (height / _FINE_HEIGHT_SCALE).tanh(),
            (height / _COARSE_HEIGHT_SCALE).tanh(),
            0 * height + 1,
        ]
        sensor_features = torch.cat(channels, 1).nan_to_num(0)
        return local._replace(features=torch.cat([features, sensor_features], 1).mT)
