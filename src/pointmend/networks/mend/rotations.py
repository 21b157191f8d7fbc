"""Batched rotations, which act on row vectors as ``points @ rotation``."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_MIN_HEADING_STD = math.radians(2)
_HEADING_STD_RATIO = 15  # of the largest standard deviation to the smallest
_FRONT_TOLERANCE = math.radians(15)  # a view within this angle of the shape's front faces it
_MAX_TILT = math.radians(45)
_TILT_PROBABILITY = 0.35


def axis_angle_to_matrix(axis_angle: Tensor) -> Tensor:
    """Convert rotation vectors to matrices, by Rodrigues' formula.

    Args:
        axis_angle: The unit axis times the angle in radians, ``(B, 3)``.

    Returns:
        Right-handed rotations, ``(B, 3, 3)``.
    """
    x, y, z = axis_angle.unbind(1)
    zero = torch.zeros_like(x)
    skew = torch.stack([zero, z, -y, -z, zero, x, y, -x, zero], 1).view(-1, 3, 3)
    angle = (axis_angle.square().sum(1) + 1e-12).sqrt()[:, None, None]
    second_order = 2 * ((angle / 2).sin() / angle) ** 2
    identity = torch.eye(3, device=skew.device)
    return identity + angle.sin() / angle * skew + second_order * skew @ skew


def heading_to_matrix(angles: Tensor) -> Tensor:
    """Convert angles about the up axis, y, to matrices.

    Args:
        angles: In radians, ``(B,)``.

    Returns:
        Rotations, ``(B, 3, 3)``.
    """
    return axis_angle_to_matrix(functional.pad(angles[:, None], (1, 1)))


class RandomViews(NamedTuple):
    """Random orientations of shapes in the canonical frame.

    Attributes:
        rotation: ``(B, 3, 3)``.
        aligned_rotation: The nearest multiple of 90 degrees about the up axis, ``(B, 3, 3)``.
        faces_front: Whether the heading is about that of the canonical frame, ``(B,)``.
    """

    rotation: Tensor
    aligned_rotation: Tensor
    faces_front: Tensor


def sample_views(points: Tensor, front_probability: float) -> RandomViews:
    """Sample a heading and a tilt for each cloud.

    Args:
        points: ``(B, N, 3)``. Only the batch size, dtype and device are used.
        front_probability: The probability that no multiple of 90 degrees is added to the heading.

    Returns:
        The B views.
    """
    uniform = points.new_empty(6, len(points)).uniform_()
    std_exponent, front_draw, quadrant_draw, tilt_draw, tilt_fraction, azimuth_fraction = uniform
    # Small heading errors are as frequent as large ones, so that iterated corrections converge.
    error = torch.randn_like(std_exponent) * _MIN_HEADING_STD * _HEADING_STD_RATIO**std_exponent
    error = (error + math.pi / 4) % (math.pi / 2) - math.pi / 4
    quadrant = (1 + (3 * quadrant_draw).floor()) * (front_draw > front_probability)
    aligned_heading = quadrant * (math.pi / 2)
    tilt = tilt_fraction**1.5 * _MAX_TILT * (tilt_draw < _TILT_PROBABILITY)
    azimuth = azimuth_fraction * 2 * math.pi
    tilt_axis = torch.stack([azimuth.cos(), 0 * azimuth, azimuth.sin()], 1)
    tilt_rotation = axis_angle_to_matrix(tilt_axis * tilt[:, None])
    return RandomViews(
        rotation=heading_to_matrix(aligned_heading + error) @ tilt_rotation,
        aligned_rotation=heading_to_matrix(aligned_heading),
        faces_front=(aligned_heading == 0) & (error.abs() < _FRONT_TOLERANCE),
    )
