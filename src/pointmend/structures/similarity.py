"""Similarity transforms between coordinate frames."""

from typing import Any, NamedTuple

import numpy as np

# The two coordinates that a rotation about each axis changes, in right-handed order.
_ROTATION_PLANES = {"x": (1, 2), "y": (2, 0), "z": (0, 1)}
# For each up axis, the rotation that maps it to y, as ``rotation @ vector``.
UPRIGHT_ROTATIONS = {
    "x": np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]),
    "y": np.eye(3),
    "z": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
}
UPRIGHT_ROTATIONS |= {
    f"-{axis}": np.diag([1.0, -1, -1]) @ rotation for axis, rotation in UPRIGHT_ROTATIONS.items()
}


def build_rotation_matrix(axis: str, angle: float) -> np.ndarray:
    """Build the right-handed rotation about a coordinate axis.

    Args:
        axis: ``"x"``, ``"y"`` or ``"z"``.
        angle: Angle in radians.

    Returns:
        The matrix that rotates column vectors, ``(3, 3)``.
    """
    i, j = _ROTATION_PLANES[axis]
    matrix = np.eye(3)
    matrix[i, i] = matrix[j, j] = np.cos(angle)
    matrix[j, i] = np.sin(angle)
    matrix[i, j] = -np.sin(angle)
    return matrix


class Similarity[Array: Any](NamedTuple):
    """A local frame, in which a point ``p`` has the coordinates ``(p @ rotation - centre) / size``.

    The fields are NumPy arrays or tensors, for one cloud or for a batch.

    Attributes:
        rotation: Orthogonal matrix, ``(3, 3)`` or ``(B, 3, 3)``.
        centre: Origin of the frame after the rotation, ``(3,)`` or ``(B, 1, 3)``.
        size: Unit length of the frame, a scalar or ``(B, 1, 1)``.
    """

    rotation: Array
    centre: Array
    size: Array | float

    def enter(self, points: Array) -> Array:
        """Transform points into this frame.

        Args:
            points: Points in the parent frame, ``(..., N, 3)``.

        Returns:
            The points in this frame, ``(..., N, 3)``.
        """
        return (points @ self.rotation - self.centre) / self.size

    def then(self, inner: "Similarity[Array]") -> "Similarity[Array]":
        """Compose this transform with another.

        Args:
            inner: A frame that is defined relative to this one.

        Returns:
            The transform whose ``enter(points)`` equals ``inner.enter(self.enter(points))``.
        """
        center = self.centre @ inner.rotation + self.size * inner.centre
        return Similarity(self.rotation @ inner.rotation, center, self.size * inner.size)

    def leave(self, points: Array) -> Array:
        """Transform points out of this frame: the inverse of ``enter``.

        Args:
            points: Points in this frame, ``(..., N, 3)``.

        Returns:
            The points in the parent frame, ``(..., N, 3)``.
        """
        return points @ (self.rotation.mT * self.size) + self.centre @ self.rotation.mT

    def undone(self) -> "Similarity[Array]":
        """Invert this transform.

        Returns:
            The transform whose ``enter`` is this one's ``leave``.
        """
        inverse_rotation = self.rotation.mT
        center = -self.centre @ inverse_rotation / self.size
        return Similarity(inverse_rotation, center, 1 / self.size)
