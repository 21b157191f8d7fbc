"""Bertsekas's auction algorithm for the assignment problem, with one program for each pair.

The bids, the epsilon scaling and the stopping rule are those of ``numba.auction``. Here a group of
bidders bids at once, each by brute force over all items, and the highest bid for an item wins. The
whole loop runs in the kernel, so the host does not wait for it.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pointmend.ops.backends import reference
from pointmend.ops.backends.triton import launch
from pointmend.ops.backends.triton.common import (
    INFINITY,
    PADDING_INDEX,
    compute_square_root,
    compute_squared_norm,
    load_xyz,
)

GROUP_SIZE = 8
BLOCK_SIZE = 512
UNASSIGNED = tl.constexpr(-1)


@triton.jit
def _find_cheapest_items(
    bidders_ptr: tl.tensor,
    items_ptr: tl.tensor,
    prices_ptr: tl.tensor,
    bidder: tl.tensor,
    length: tl.tensor,
    point_count: tl.int32,
    BLOCK_SIZE: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Find each bidder's item of lowest distance plus price, that cost, and the second-lowest."""
    x, y, z = load_xyz(bidders_ptr, point_count, bidder)
    lane_best = tl.full((bidder.shape[0], BLOCK_SIZE), INFINITY, x.dtype)
    lane_second = lane_best
    lane_item = tl.full(lane_best.shape, PADDING_INDEX, tl.int32)
    start = 0
    while start < length:
        item = start + tl.arange(0, BLOCK_SIZE)
        item_x, item_y, item_z = load_xyz(items_ptr, point_count, tl.minimum(item, length - 1))
        squared_distances = compute_squared_norm(
            x[:, None] - item_x[None, :], y[:, None] - item_y[None, :], z[:, None] - item_z[None, :]
        )
        prices = tl.load(prices_ptr + item, item < length, INFINITY)
        costs = compute_square_root(squared_distances) + prices[None, :]
        lane_item = tl.where(costs < lane_best, item[None, :], lane_item)
        lane_second = tl.minimum(lane_second, tl.maximum(lane_best, costs))
        lane_best = tl.minimum(lane_best, costs)
        start += BLOCK_SIZE
    best_cost = tl.min(lane_best, 1)
    best_item = tl.min(tl.where(lane_best == best_cost[:, None], lane_item, PADDING_INDEX), 1)
    second_cost = tl.min(tl.where(lane_item == best_item[:, None], lane_second, lane_best), 1)
    return best_item, best_cost, second_cost


@triton.jit
def _subtract_min_price(prices_ptr: tl.tensor, length: tl.tensor, BLOCK_SIZE: tl.constexpr) -> None:
    """Shift the prices to start at zero, which changes no bid and keeps their precision."""
    lane_min = tl.full((BLOCK_SIZE,), INFINITY, prices_ptr.dtype.element_ty)
    start = 0
    while start < length:
        item = start + tl.arange(0, BLOCK_SIZE)
        lane_min = tl.minimum(lane_min, tl.load(prices_ptr + item, item < length, INFINITY))
        start += BLOCK_SIZE
    min_price = tl.min(lane_min)
    tl.debug_barrier()
    start = 0
    while start < length:
        item = start + tl.arange(0, BLOCK_SIZE)
        prices = tl.load(prices_ptr + item, item < length)
        tl.store(prices_ptr + item, prices - min_price, item < length)
        start += BLOCK_SIZE
    tl.debug_barrier()


@triton.jit
def run_auction(
    bidders_ptr: tl.tensor,
    items_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    extents_ptr: tl.tensor,
    prices_ptr: tl.tensor,
    owners_ptr: tl.tensor,
    queue_ptr: tl.tensor,
    assignment_ptr: tl.tensor,
    is_proven_ptr: tl.tensor,
    point_count: tl.int32,
    tolerance: tl.float32,
    MACHINE_EPSILON: tl.constexpr,
    GROUP_SIZE: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    """Match one pair of clouds one to one, unless its matching is already proven.

    Args:
        bidders_ptr: The first clouds, ``(B, 3, N)``.
        items_ptr: The second clouds, ``(B, 3, N)``.
        lengths_ptr: The number of valid points of both clouds of each pair, ``(B,)``.
        extents_ptr: The largest distance from the first item to any point of the pair, ``(B,)``.
        prices_ptr: A workspace of zeros, ``(B, N)``.
        owners_ptr: A workspace for each item's bidder, filled with ``UNASSIGNED``, ``(B, N)``.
        queue_ptr: A workspace for the unassigned bidders, filled with 0 to N - 1, ``(B, N)``.
        assignment_ptr: The output, each bidder's item, ``(B, N)``.
        is_proven_ptr: Input and output, ``(B,)``: whether the matching is within ``tolerance``.
        point_count: N.
        tolerance: The allowed excess over the optimal cost, as a fraction of it.
        MACHINE_EPSILON: Of the clouds' dtype.
        GROUP_SIZE: Bidders that bid at once.
        BLOCK_SIZE: Items that are read at once.
    """
    batch_index = tl.program_id(0).to(tl.int64)
    bidders_ptr += batch_index * 3 * point_count
    items_ptr += batch_index * 3 * point_count
    prices_ptr += batch_index * point_count
    owners_ptr += batch_index * point_count
    queue_ptr += batch_index * point_count
    assignment_ptr += batch_index * point_count
    length = tl.load(lengths_ptr + batch_index)
    lane = tl.arange(0, GROUP_SIZE)

    # Epsilon must be large enough to change a price, and prices stay within a few extents.
    extent = tl.load(extents_ptr + batch_index)
    epsilon = extent / 16
    min_epsilon = 16 * extent * MACHINE_EPSILON
    queue_length = length
    is_proven = tl.load(is_proven_ptr + batch_index) != 0
    is_finished = is_proven
    while not is_finished:
        # Each lane holds one unassigned bidder, and then whichever bidder that one displaces.
        bidder = tl.full((GROUP_SIZE,), UNASSIGNED, tl.int32)
        queue_start = tl.zeros_like(length)
        while (queue_start < queue_length) | (tl.max(bidder) >= 0):
            is_idle = bidder < 0
            position = queue_start + tl.cumsum(is_idle.to(tl.int32), 0) - 1
            is_refilled = is_idle & (position < queue_length)
            bidder = tl.where(is_refilled, tl.load(queue_ptr + position, is_refilled, 0), bidder)
            queue_start += tl.sum(is_refilled.to(tl.int32))
            is_active = bidder >= 0

            item, cost, second_cost = _find_cheapest_items(
                bidders_ptr,
                items_ptr,
                prices_ptr,
                tl.maximum(bidder, 0),
                length,
                point_count,
                BLOCK_SIZE,
            )
            price = tl.load(prices_ptr + item)
            bid = price + epsilon + tl.where(second_cost < INFINITY, second_cost - cost, 0.0)
            bid = tl.maximum(bid, price + price * (2 * MACHINE_EPSILON) + 1e-30)
            is_rival = is_active[None, :] & (item[None, :] == item[:, None])
            is_higher = (bid[None, :] > bid[:, None]) | (
                (bid[None, :] == bid[:, None]) & (lane[None, :] < lane[:, None])
            )
            is_winner = is_active & (tl.max((is_rival & is_higher).to(tl.int32), 1) == 0)
            displaced_bidder = tl.load(owners_ptr + item)
            tl.debug_barrier()
            tl.store(prices_ptr + item, bid, is_winner)
            tl.store(owners_ptr + item, bidder, is_winner)
            tl.store(assignment_ptr + bidder, item, is_winner)
            tl.debug_barrier()
            bidder = tl.where(is_winner, displaced_bidder, bidder)

        # The sum of the slacks is the duality gap between the total and its lower bound. The next
        # phase keeps the pairs that satisfy its smaller epsilon.
        next_epsilon = tl.maximum(epsilon / 4, min_epsilon)
        totals = tl.zeros((GROUP_SIZE,), tl.float64)
        slacks = tl.zeros((GROUP_SIZE,), tl.float64)
        queue_length = tl.zeros_like(length)
        start = 0
        while start < length:
            is_valid = start + lane < length
            bidder = tl.minimum(start + lane, length - 1)
            item = tl.load(assignment_ptr + bidder).to(tl.int32)
            x, y, z = load_xyz(bidders_ptr, point_count, bidder)
            item_x, item_y, item_z = load_xyz(items_ptr, point_count, item)
            distance = compute_square_root(compute_squared_norm(x - item_x, y - item_y, z - item_z))
            cost = _find_cheapest_items(
                bidders_ptr, items_ptr, prices_ptr, bidder, length, point_count, BLOCK_SIZE
            )[1]
            slack = tl.where(is_valid, distance + tl.load(prices_ptr + item) - cost, 0.0)
            totals += tl.where(is_valid, distance, 0.0)
            slacks += slack
            is_released = slack > next_epsilon
            position = queue_length + tl.cumsum(is_released.to(tl.int32), 0) - 1
            tl.store(queue_ptr + position, bidder, is_released)
            tl.store(owners_ptr + item, UNASSIGNED, is_released)
            queue_length += tl.sum(is_released.to(tl.int32))
            start += GROUP_SIZE
        total = tl.sum(totals)
        duality_gap = tl.sum(slacks)
        rounding_error = length * min_epsilon / 4
        allowed_gap = tolerance * (total - duality_gap)
        is_proven = (total == 0) | (duality_gap + rounding_error <= allowed_gap)
        is_finished = is_proven | (epsilon <= min_epsilon)
        epsilon = next_epsilon
        _subtract_min_price(prices_ptr, length, BLOCK_SIZE)
    tl.store(is_proven_ptr + batch_index, is_proven.to(tl.int32))


def solve_assignment(a: Tensor, b: Tensor, lengths: Tensor | None, tolerance: float) -> Tensor:
    """Implement ``ops.registry.solve_assignment``."""
    batch_size, point_count, _ = a.shape
    lengths = launch.resolve_lengths(a, lengths)
    indices = torch.arange(point_count, dtype=torch.int32, device=a.device)
    clouds = reference.clamp_coordinates(torch.stack([a, b])).mT.contiguous()  # (2, B, 3, N)
    distances = torch.linalg.vector_norm(clouds - clouds[1:, ..., :1], dim=2)
    extents = distances.where(indices < lengths[:, None], 0).amax((0, 2))
    assignment = a.new_zeros(batch_size, point_count, dtype=torch.int64)
    is_proven = torch.zeros_like(lengths)
    # Clouds that almost coincide need float64. For all others its programs exit at once.
    for dtype in dict.fromkeys([a.dtype, torch.float64]):
        prices = a.new_zeros(batch_size, point_count, dtype=dtype)
        owners = lengths.new_full((batch_size, point_count), UNASSIGNED.value)
        queue = indices.repeat(batch_size, 1)
        launch.launch_kernel(
            run_auction,
            batch_size,
            *(*clouds.to(dtype), lengths, extents.to(dtype), prices, owners, queue),
            *(assignment, is_proven, point_count, tolerance),
            MACHINE_EPSILON=torch.finfo(dtype).eps,
            GROUP_SIZE=GROUP_SIZE,
            BLOCK_SIZE=BLOCK_SIZE,
            num_warps=16,
        )
    return assignment
