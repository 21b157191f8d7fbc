"""Estimation of the up axis and of the frame in which the network sees a scan."""

import numpy as np
import torch

from pointmend.errors import InputError, check_choice
from pointmend.geometry.frames import IDENTITY_FRAME, UP_AXES, compute_box_frame
from pointmend.inference.prediction import build_network_input
from pointmend.networks import CompletionNetwork
from pointmend.networks.protocols import PoseEstimator, UpAxisEstimator
from pointmend.structures import Similarity
from pointmend.structures.similarity import UPRIGHT_ROTATIONS
from pointmend.utils.precision import set_tf32

FRAME_CHOICES = ("auto", "box", "canonical")
# Canonical shapes lie within 0.5 of the origin. Real scans of them exceed that a little.
_MAX_CANONICAL_COORDINATE = 1.0
# Added to the log-probabilities of the usual up axes. It decides for shapes such as a box.
_UP_AXIS_LOG_PRIOR = {"y": 0.5, "z": 0.25}


def place(
    core: np.ndarray, frame: str = "auto", up: str = "y", locator: CompletionNetwork | None = None
) -> Similarity[np.ndarray]:
    """Compute the frame in which the network sees a scan.

    Args:
        core: The scan without outliers, ``(N, 3)``.
        frame: ``"canonical"`` only rotates the scan upright. ``"box"`` and ``"auto"`` also center
            its bounding box and scale the diagonal to 1.
        up: The scan's up axis, such as ``"z"`` or ``"-y"``.
        locator: With ``"auto"``, a ``networks.protocols.PoseEstimator`` that then estimates the
            heading and the bounding box of the complete shape.

    Returns:
        The frame, whose ``enter`` transforms the scan for the network.
    """
    check_choice("frame", frame, FRAME_CHOICES)
    check_choice("up", up, UPRIGHT_ROTATIONS)
    rotation = UPRIGHT_ROTATIONS[up].T
    if frame == "canonical":
        max_magnitude = np.abs(core).max()
        if max_magnitude > _MAX_CANONICAL_COORDINATE:
            raise InputError(
                f"the scan has a coordinate of magnitude {max_magnitude:.4g}, far outside the "
                "canonical frame of -0.5 to 0.5; use the frame 'auto'"
            )
        return IDENTITY_FRAME._replace(rotation=rotation)
    box_frame = compute_box_frame(core @ rotation)._replace(rotation=rotation)
    if frame == "box" or locator is None:
        return box_frame
    estimate = _estimate_pose(locator, box_frame.enter(core))
    return box_frame if estimate is None else box_frame.then(estimate)


@torch.inference_mode()
@set_tf32(False)
def _estimate_pose(network: CompletionNetwork, core: np.ndarray) -> Similarity[np.ndarray] | None:
    """Estimate the canonical frame of ``core``, ``(N, 3)``, in float64, if the network can."""
    if not isinstance(network, PoseEstimator):
        return None
    frames = network.locate(build_network_input(network, [core]))
    if frames is None:
        return None
    rotation, center, size = (torch.as_tensor(field)[0].cpu().double().numpy() for field in frames)
    # A rotation that is orthogonal only in float32 would displace a scan far from the origin.
    left, _, right = np.linalg.svd(rotation)
    return Similarity(left @ right, center[0], size.item())


@torch.inference_mode()
@set_tf32(False)
def find_up(network: CompletionNetwork, core: np.ndarray) -> str:
    """Estimate a scan's up axis.

    Args:
        network: A ``networks.protocols.UpAxisEstimator``. With any other network, y is up.
        core: The scan without outliers, ``(N, 3)``, in any units.

    Returns:
        The most probable of ``"x"``, ``"y"``, ``"z"``, ``"-x"``, ``"-y"`` and ``"-z"``.
    """
    if not isinstance(network, UpAxisEstimator):
        return "y"
    scores = network.up_scores(build_network_input(network, [compute_box_frame(core).enter(core)]))
    if scores is None:
        return "y"
    log_prior = [_UP_AXIS_LOG_PRIOR.get(axis, 0.0) for axis in UP_AXES]
    return UP_AXES[int((scores[0].float().cpu().numpy() + log_prior).argmax())]
