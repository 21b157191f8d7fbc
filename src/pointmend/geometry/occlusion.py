"""Simulated occlusion, which cuts a hole into a complete cloud, as in VE-PCN's benchmark."""

from dataclasses import dataclass

import numpy as np

from pointmend.errors import InputError, check_number
from pointmend.utils.serialization import register_serializable


@register_serializable
@dataclass(unsafe_hash=True)
class Occlusion:
    """Removal of the points around a seed point. It is falsy if neither argument is given.

    Args:
        ratio: The fraction of the points to remove, nearest first.
        radius: The distance within which all points are removed. It excludes ``ratio``.
    """

    ratio: float | None = None
    radius: float | None = None

    def __post_init__(self) -> None:
        if self.ratio is not None and self.radius is not None:
            raise InputError(
                "occlusion takes a ratio or a radius, not both; "
                f"got ratio={self.ratio} and radius={self.radius}"
            )
        check_number("occlusion.ratio", self.ratio or 0, 0, 0.99)
        check_number("occlusion.radius", self.radius or 0, 0)

    def __bool__(self) -> bool:
        return self.ratio is not None or self.radius is not None

    def apply(self, complete: np.ndarray, seed_index: int) -> np.ndarray:
        """Remove the points around one point of a cloud.

        Args:
            complete: ``(M, 3)``.
            seed_index: The index of the point at the center of the hole.

        Returns:
            The remaining points in their original order, ``(N, 3)``, with N of at least 1.
        """
        distances = np.linalg.norm(complete - complete[seed_index], axis=1)
        if self.radius is None:
            removed_count = round((self.ratio or 0) * len(complete))
        else:
            removed_count = int(np.count_nonzero(distances < self.radius))
        removed_count = min(removed_count, len(complete) - 1)
        return complete[np.sort(distances.argpartition(removed_count)[removed_count:])]
