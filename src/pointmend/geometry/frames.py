"""The canonical frame, in which networks are trained, and transforms into it.

A complete shape in the canonical frame has y up, faces +x, is centered on its bounding box, and has
a box diagonal of 1.
"""

from itertools import product

import numpy as np

from pointmend.structures import Similarity

UP_AXES = ("x", "y", "z", "-x", "-y", "-z")
IDENTITY_FRAME = Similarity(np.eye(3), np.zeros(3), 1.0)

_CUBE_DIRECTIONS = [vector for vector in product((-1, 0, 1), repeat=3) if vector > (0, 0, 0)]
# (13, 3, 3): for each axis and diagonal of a cube, two image axes and the direction, as columns.
VIEW_AXES = np.stack(
    [np.linalg.svd([direction]).Vh[::-1].T for direction in _CUBE_DIRECTIONS], dtype=np.float32
)

# How far the bounding box of a finite sample may deviate from that of its canonical shape.
_SIZE_TOLERANCE = 0.05
_CENTER_TOLERANCE = 0.025


def build_basis_from_z_axis(z_axis: np.ndarray) -> np.ndarray:
    """Complete a direction to a right-handed orthonormal basis.

    Args:
        z_axis: A unit vector, ``(3,)``.

    Returns:
        A rotation whose columns are the new x, y and z axes, ``(3, 3)``.
    """
    x_axis = np.eye(3)[np.argmax(np.abs(z_axis) < 0.7)]  # the first that is far from parallel
    x_axis = x_axis - (x_axis @ z_axis) * z_axis
    x_axis /= np.linalg.norm(x_axis)
    return np.stack([x_axis, np.cross(z_axis, x_axis), z_axis], 1)


def compute_box_frame(points: np.ndarray) -> Similarity[np.ndarray]:
    """Compute the frame in which a cloud's bounding box is centered and has a diagonal of 1.

    Args:
        points: ``(N, 3)``.

    Returns:
        A frame without rotation.
    """
    low = points.min(0)
    high = points.max(0)
    return IDENTITY_FRAME._replace(centre=(low + high) / 2, size=float(np.linalg.norm(high - low)))


def compute_canonical_frame(points: np.ndarray) -> Similarity[np.ndarray]:
    """Compute the frame that normalizes a complete shape, unless it is already normalized.

    Args:
        points: A sample of the shape, ``(N, 3)``.

    Returns:
        The frame of ``compute_box_frame``, or the identity if they differ only by sampling error.
    """
    frame = compute_box_frame(points)
    if abs(frame.size - 1) < _SIZE_TOLERANCE and np.abs(frame.centre).max() < _CENTER_TOLERANCE:
        return IDENTITY_FRAME
    return frame
