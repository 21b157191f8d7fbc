"""The third step of completion: predicting the points of a normalized scan's complete shape."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pointmend import ops
from pointmend.errors import InputError
from pointmend.geometry.resampling import resample_points
from pointmend.networks import CompletionNetwork
from pointmend.utils.precision import set_tf32


def build_network_input(
    network: CompletionNetwork, cores: Sequence[np.ndarray], seed: int = 0
) -> Tensor:
    """Resample scans into an input batch. Each scan's points are independent of the other scans.

    Args:
        network: Determines the point count, the padding, the dtype and the device.
        cores: B normalized scans without outliers, each ``(N, 3)``.
        seed: Seed of each scan's resampling.

    Returns:
        ``(B, network.input_points, 3)``.
    """
    batch = [
        resample_points(core, network.input_points, np.random.default_rng(seed), network.padding)
        for core in cores
    ]
    return torch.from_numpy(np.stack(batch)).to(next(network.parameters(), torch.empty(0)))


def collect_points(predictions: Iterable[Tensor], n_points: int | None) -> Tensor:
    """Concatenate as many predictions as a point count requires, and downsample to that count.

    Args:
        predictions: The outputs of successive forward passes, each ``(B, K, 3)``. Only those that
            are needed are consumed.
        n_points: The requested count. None returns the first prediction unchanged.

    Returns:
        ``(B, n_points, 3)`` by farthest point sampling, or fewer if ``predictions`` runs out.

    Raises:
        InputError: If a prediction is not finite.
    """
    collected = []
    point_count = 0
    for prediction in predictions:
        collected.append(prediction)
        point_count += prediction.shape[1]
        if point_count >= (n_points or 0):
            break
    points = torch.cat(collected, 1)
    if not points.isfinite().all():
        raise InputError("the network's output is not finite; its checkpoint is corrupt")
    if n_points is None or n_points >= point_count:
        return points
    return ops.gather(points, ops.farthest_point_sample(points, n_points))


@torch.inference_mode()
@set_tf32(False)
def fill(
    network: CompletionNetwork,
    cores: Sequence[np.ndarray],
    n_points: int | None = None,
    canonical: bool = False,
) -> np.ndarray:
    """Predict the complete shapes of normalized scans.

    Args:
        network: The completion network.
        cores: B scans without outliers, each ``(N, 3)``, in the frame that ``place`` gives.
        n_points: The output count M. None is the network's own. A network with a fixed count runs
            on as many different resamplings as needed, and the result is downsampled.
        canonical: Whether the scans are in the canonical frame, and not merely upright in their
            own bounding boxes.

    Returns:
        ``(B, M, 3)`` float32, in the frame of ``cores``.
    """
    predict = network.predict if canonical else network.predict_unplaced
    predictions = (
        predict(build_network_input(network, cores, seed), n_points) for seed in itertools.count()
    )
    return collect_points(predictions, n_points).float().cpu().numpy()


@dataclass
class PointShape:
    """The completed shape from a network that predicts only points.

    Attributes:
        points: The prediction, ``(M, 3)``.
        network: The network that made it.
        core: The input scan, ``(N, 3)``.
        canonical: As in ``fill``.
    """

    points: np.ndarray
    network: CompletionNetwork
    core: np.ndarray
    canonical: bool

    def draw(self, count: int | None = None, exact: bool = True) -> np.ndarray:
        """Sample points of the shape, as ``Surface.draw`` does.

        Args:
            count: The requested number of points. None returns ``points``.
            exact: False lets a network with a fixed output count ignore ``count``.

        Returns:
            ``(count, 3)``, or ``points``.
        """
        if count in (None, len(self.points)) or not (exact or self.network.any_output_count):
            return self.points
        return fill(self.network, [self.core], count, self.canonical)[0]
