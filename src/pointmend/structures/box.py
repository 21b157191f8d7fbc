"""Upright bounding boxes of lidar objects, and the frame in which PCN completes them."""

from typing import NamedTuple

import numpy as np

from pointmend.structures.similarity import Similarity, build_rotation_matrix

_CORNER_SIGNS = np.array(
    [(x, y, z) for z in (-1, 1) for x, y in ((-1, 1), (-1, -1), (1, -1), (1, 1))]
)
_SWAP_Y_AND_Z = [0, 2, 1]


class Box(NamedTuple):
    """An oriented bounding box in a frame with z up.

    Attributes:
        centre: Center of the box, ``(3,)``.
        size: Length, width and height, ``(3,)``.
        yaw: Angle from the x axis to the length axis, in radians about z.
        name: Class or name of the object.
        tight: Whether the box fits the complete object, including its occluded parts, and the
            object faces along the length axis.
    """

    centre: np.ndarray
    size: np.ndarray
    yaw: float
    name: str = ""
    tight: bool = False

    @classmethod
    def from_corners(cls, corners: np.ndarray) -> "Box":
        """Create a box from its corners.

        Args:
            corners: Corners in the order that the method ``corners`` returns, ``(8, 3)``.

        Returns:
            The box, without a name.
        """
        if corners.shape != (8, 3):
            raise ValueError(f"a box needs corners of shape (8, 3), got {corners.shape}")
        length_edge, width_edge, height_edge = corners[[3, 1, 4]] - corners[0]
        if not length_edge[:2].any():
            raise ValueError("a box needs a positive length, but corners 0 and 3 share x and y")
        center = (corners.min(0) + corners.max(0)) / 2
        size = np.array([np.hypot(*length_edge[:2]), np.hypot(*width_edge[:2]), height_edge[2]])
        return cls(center, size, np.arctan2(length_edge[1], length_edge[0]))

    @property
    def rotation(self) -> np.ndarray:
        """The rotation by ``yaw``, ``(3, 3)``. Its columns are the axes of the box."""
        return build_rotation_matrix("z", self.yaw)

    def corners(self) -> np.ndarray:
        """Compute the corners.

        Returns:
            Rear left, rear right, front right and front left of the bottom face, then of the top
            face, ``(8, 3)``.
        """
        return (_CORNER_SIGNS * self.size / 2) @ self.rotation.T + self.centre

    @property
    def frame(self) -> Similarity[np.ndarray]:
        """The frame in which the box is centered, lies along x with length 1, and has y up."""
        rotation = self.rotation[:, _SWAP_Y_AND_Z]
        return Similarity(rotation, self.centre @ rotation, self.size[0])

    def enter(self, points: np.ndarray) -> np.ndarray:
        """Transform points into the box's ``frame``.

        Args:
            points: Points in the scan's frame, ``(N, 3)``.

        Returns:
            The points in the box's frame, ``(N, 3)``.
        """
        return self.frame.enter(points)

    def leave(self, points: np.ndarray) -> np.ndarray:
        """Transform points out of the box's ``frame``: the inverse of ``enter``.

        Args:
            points: Points in the box's frame, ``(N, 3)``.

        Returns:
            The points in the scan's frame, ``(N, 3)``.
        """
        return self.frame.leave(points)

    def contains(self, points: np.ndarray, margin: float = 0) -> np.ndarray:
        """Test which points lie inside the box.

        Args:
            points: Points in the scan's frame, ``(N, 3)``.
            margin: Distance by which each face moves outward, in the units of the points.

        Returns:
            Boolean mask, ``(N,)``.
        """
        local_points = (points - self.centre) @ self.rotation
        return (np.abs(local_points) <= self.size / 2 + margin).all(1)
