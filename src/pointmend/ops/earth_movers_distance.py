"""The earth mover's distance (EMD)."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from pointmend.ops import registry
from pointmend.ops.backends import reference
from pointmend.ops.batches import (
    average_over_points,
    compute_neighbor_offsets,
    make_valid_mask,
    prepare_cloud_pair,
)
from pointmend.utils.precision import disable_autocast

EMDMethod = Literal["auction", "soft"]

# The schedule and the epsilon of PCN's approximate matching.
_INVERSE_TEMPERATURES = (*(4.0**exponent for exponent in range(7, -2, -1)), 0.0)
_EPSILON = 1e-9
_MIN_EXPONENT = -50  # avoids subnormal numbers, which are very slow
_MATRICES_PER_CHUNK = 4  # the pairwise matrices that are in memory at once


def emd(
    a: Tensor,
    b: Tensor,
    method: EMDMethod = "auction",
    lengths: Tensor | None = None,
    tolerance: float = 0.01,
) -> Tensor:
    """Compute the mean Euclidean distance between matched points, in memory linear in N.

    Args:
        a: ``(B, N, 3)``.
        b: ``(B, N, 3)``.
        method: ``"auction"`` finds a one-to-one matching. ``"soft"`` is PCN's approximate
            matching, which gives higher values and assumes shapes about one unit across.
        lengths: The point count that both clouds of each pair have in a padded batch, ``(B,)``.
        tolerance: The auction's matching is proven to cost at most ``1 + tolerance`` times the
            optimum.

    Returns:
        ``(B,)``, differentiable in both clouds with the matching held fixed.
    """
    a, b = prepare_cloud_pair(("a", "b"), a, b, lengths, lengths)
    if a.shape != b.shape:
        raise ValueError(
            f"a and b must have the same number of points, got {a.shape[1]} and {b.shape[1]}"
        )
    if method == "soft":
        with disable_autocast(a.device):
            return _compute_soft_emd(a, b, lengths)
    if method != "auction":
        raise ValueError(f"method must be 'auction' or 'soft', got {method!r}")
    if not tolerance > 0:
        raise ValueError(f"tolerance must be positive, got {tolerance}")
    assignment = registry.solve_assignment(a.detach(), b.detach(), lengths, tolerance)
    offsets = compute_neighbor_offsets(a, b, assignment[..., None], lengths).squeeze(2)
    return average_over_points(torch.linalg.vector_norm(offsets, dim=-1), lengths)


class _ChunkedDistances:
    """Squared distances between two ``(B, N, 3)`` batches, in chunks of rows ``(B, n, N)``.

    Each iteration computes them again, unless a single chunk holds them all.
    """

    def __init__(self, a: Tensor, b: Tensor) -> None:
        self.a = a
        self.b = b
        total_point_count = max(1, a.shape[0] * a.shape[1])
        self.chunk_size = max(1, reference.CHUNK_PAIRS // _MATRICES_PER_CHUNK // total_point_count)
        self.cached = None
        if self.chunk_size >= a.shape[1]:
            self.cached = reference.compute_squared_distances(a, b)

    def __iter__(self) -> Iterator[tuple[slice, Tensor]]:
        if self.cached is not None:
            yield slice(None), self.cached
            return
        for start in range(0, self.a.shape[1], self.chunk_size):
            rows = slice(start, start + self.chunk_size)
            yield rows, reference.compute_squared_distances(self.a[:, rows], self.b)


class _Flow(NamedTuple):
    """The mass that one iteration moves from i to j: ``row_scale_i affinity_ij column_scale_j``."""

    inverse_temperature: float
    row_scale: Tensor  # (B, N, 1)
    column_scale: Tensor  # (B, 1, N)


def _compute_soft_emd(a: Tensor, b: Tensor, lengths: Tensor | None) -> Tensor:
    """Compute the approximate EMD, ``(B,)``, between two ``(B, N, 3)`` batches."""
    if lengths is None:
        mass = torch.ones_like(a[..., 0])
    else:
        mass = make_valid_mask(a, lengths).to(a.dtype)
    origin = a[:, :1].detach()  # the gradient's sums cancel badly far from the origin
    is_valid = mass[..., None] > 0
    a = (a - origin).where(is_valid, 0)
    b = (b - origin).where(is_valid, 0)
    with torch.no_grad():
        distances = _ChunkedDistances(a, b)
        cost, grad_a, grad_b = _compute_transport_cost(distances, _solve_flows(distances, mass))
    # This term is zero, and has the gradient of the cost.
    surrogate = ((a - a.detach()) * grad_a + (b - b.detach()) * grad_b).sum((1, 2))
    return (cost + surrogate) / mass.sum(1)


def _compute_affinity(squared_distances: Tensor, inverse_temperature: float) -> Tensor:
    """Apply a Gaussian kernel to each element."""
    return (squared_distances * -inverse_temperature).clamp_min_(_MIN_EXPONENT).exp_()


def _solve_flows(distances: _ChunkedDistances, mass: Tensor) -> list[_Flow]:
    """Transport ``mass``, ``(B, N)``, from one cloud to the other at increasing temperatures."""
    supply = mass[..., None].clone()
    capacity = mass[:, None]
    flows = []
    for inverse_temperature in _INVERSE_TEMPERATURES:
        row_scale = torch.empty_like(supply)
        inflow = torch.zeros_like(capacity)
        for rows, squared_distances in distances:
            affinity = _compute_affinity(squared_distances, inverse_temperature)
            row_scale[:, rows] = supply[:, rows] / (affinity @ capacity.mT + _EPSILON)
            inflow += row_scale[:, rows].mT @ affinity
        inflow *= capacity
        column_scale = capacity * (capacity / (inflow + _EPSILON)).clamp_max(1)
        capacity = (capacity - inflow).clamp_min(0)
        for rows, squared_distances in distances:
            if distances.cached is None:  # a single chunk's affinity is still current
                affinity = _compute_affinity(squared_distances, inverse_temperature)
            outflow = row_scale[:, rows] * (affinity @ column_scale.mT)
            supply[:, rows] = (supply[:, rows] - outflow).clamp_min(0)
        flows.append(_Flow(inverse_temperature, row_scale, column_scale))
    return flows


def _compute_transport_cost(
    distances: _ChunkedDistances, flows: list[_Flow]
) -> tuple[Tensor, Tensor, Tensor]:
    """Sum flow times distance, ``(B,)``, and compute its gradient for each cloud, ``(B, N, 3)``."""
    a = distances.a
    b = distances.b
    cost = a.new_zeros(len(a))
    grad_a = torch.empty_like(a)
    grad_b = torch.zeros_like(b)
    for rows, squared_distances in distances:
        plan = torch.zeros_like(squared_distances)
        for flow in flows:
            affinity = _compute_affinity(squared_distances, flow.inverse_temperature)
            plan.addcmul_(affinity.mul_(flow.row_scale[:, rows]), flow.column_scale)
        euclidean = squared_distances.sqrt()
        cost += (plan * euclidean).sum((1, 2))
        weights = plan / euclidean.where(euclidean > 0, torch.inf)
        grad_a[:, rows] = a[:, rows] * weights.sum(2)[..., None] - weights @ b
        grad_b += b * weights.sum(1)[..., None] - weights.mT @ a[:, rows]
    return cost, grad_a, grad_b
