"""A generated scene with its ground truth, and the scoring of a segmentation against it."""

from typing import NamedTuple

import numpy as np

from pointmend.structures import Mesh, PointCloud


class Scene(NamedTuple):
    """A generated scene, in meters.

    Attributes:
        cloud: The N points. It carries no labels.
        labels: ``(N,)``, 0 for the surroundings and i for ``meshes[i - 1]``.
        meshes: The true shapes, in the cloud's frame.
        up: The up direction in the cloud's frame, ``(3,)``.
        depth: For a depth frame, the image in millimeters, ``(H, W)`` uint16.
    """

    cloud: PointCloud
    labels: np.ndarray
    meshes: list[Mesh]
    up: np.ndarray
    depth: np.ndarray | None = None


def best_matches(
    truth: np.ndarray, found: np.ndarray, fewest: int = 100
) -> dict[int, tuple[int, float]]:
    """Match each true object to the predicted object with the highest point IoU.

    Args:
        truth: True labels, ``(N,)``, 0 outside objects.
        found: Predicted labels, ``(N,)``, 0 outside objects.
        fewest: True objects with fewer points are skipped.

    Returns:
        For each true label, the predicted label and the IoU. Both are 0 if nothing overlaps it.
    """
    intersections = np.zeros((truth.max() + 1, found.max() + 1))
    np.add.at(intersections, (truth, found), 1)
    true_sizes = intersections.sum(1)
    unions = true_sizes[:, None] + intersections.sum(0) - intersections
    ious = intersections / unions.clip(1)
    ious[:, 0] = 0
    return {
        label: (int(ious[label].argmax()), float(ious[label].max()))
        for label in range(1, len(true_sizes))
        if true_sizes[label] >= fewest
    }
