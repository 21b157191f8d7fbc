"""Bertsekas's auction algorithm for the assignment problem, with bids found through the k-d tree.

Each point of one cloud, a bidder, bids for the point of the other, an item, whose distance plus
price is lowest. Every box stores its minimum price, so a bid skips most of the cloud. The prices
also give a lower bound on the optimal cost (the dual). Epsilon scaling ends when that bound proves
the result close enough.

Bidders and items are identified by their positions in the trees, so neighbors bid consecutively.
"""

from typing import Any

import numpy as np

from pointmend.ops.backends.numba.jit import jit_inline, jit_kernel, jit_task
from pointmend.ops.backends.numba.kdtree import (
    TILE_STRIDE,
    Tree,
    TreeBatch,
    count_vectors,
    get_tree,
)
from pointmend.ops.backends.numba.simd import (
    LANES,
    find_first_set,
    full_like,
    lane_indices,
    load,
    maximum,
    minimum,
    reduce_min,
    sqrt,
    store,
    to_bitmask,
    where,
)
from pointmend.ops.backends.numba.thread_pool import ThreadPool, make_parallel_loop
from pointmend.ops.backends.numba.traversal import (
    Coordinates,
    compute_child_distances,
    compute_squared_distance,
    load_scalars,
    load_vectors,
)

_EPSILON_DIVISOR = 4  # between two phases
_UNASSIGNED = -1


@jit_inline
def _load_point(tree: Tree, position: int) -> Coordinates:
    """Load the point at a position in tree order."""
    return load_scalars(tree.tiles, position // LANES * TILE_STRIDE + position % LANES)


@jit_inline
def _compute_distance(tree: Tree, position: int, point: Coordinates) -> Any:
    """Compute the Euclidean distance from ``point`` to the point at a position in tree order."""
    return np.sqrt(compute_squared_distance(_load_point(tree, position), point))


@jit_inline
def _find_cheapest_item(
    items: Tree, prices: np.ndarray, min_prices: np.ndarray, stack: np.ndarray, point: Coordinates
) -> tuple[int, Any, Any]:
    """Find the item with the lowest distance plus price, that cost, and the second-lowest cost."""
    lane_best = full_like(prices, np.inf)
    lane_second = lane_best
    lane_tiles = full_like(items.indices, 0)
    best_cost = reduce_min(lane_best)
    second_cost = best_cost
    level = items.level_count - 1
    node = 0
    is_first_visit = True
    while level < items.level_count:
        if is_first_visit:
            node_index = items.level_starts[np.uintp(level)] + node
            box_distances = sqrt(compute_child_distances(items, node_index, point))
            store(stack, level * LANES, box_distances + load(min_prices, node_index * LANES))
            is_first_visit = False
        bounds = load(stack, level * LANES)
        bound = reduce_min(bounds)
        if bound >= second_cost:
            level += 1
            node //= LANES
            continue
        lane = find_first_set(to_bitmask(bounds == bound))
        store(stack, level * LANES, where(lane_indices() == lane, np.inf, bounds))
        child = node * LANES + lane
        if level > 0:
            level -= 1
            node = child
            is_first_visit = True
            continue
        tile_points = load_vectors(items.tiles, child * TILE_STRIDE)
        costs = sqrt(compute_squared_distance(tile_points, point)) + load(prices, child * LANES)
        lane_tiles = where(costs < lane_best, child, lane_tiles)
        lane_second = minimum(lane_second, maximum(lane_best, costs))
        lane_best = minimum(lane_best, costs)
        best_cost = reduce_min(lane_best)
        is_best_lane = lane_indices() == find_first_set(to_bitmask(lane_best == best_cost))
        second_cost = reduce_min(where(is_best_lane, lane_second, lane_best))
    lane = find_first_set(to_bitmask(lane_best == best_cost))
    tile = reduce_min(where(lane_indices() == lane, lane_tiles, len(prices)))
    return tile * LANES + lane, best_cost, second_cost


@jit_inline
def _update_min_prices(items: Tree, prices: np.ndarray, min_prices: np.ndarray, tile: int) -> None:
    """Propagate the minimum price of a tile to the root."""
    min_price = reduce_min(load(prices, tile * LANES))
    child = tile
    for level in range(items.level_count):
        row = items.level_starts[level] * LANES + child // LANES * LANES
        updated = where(lane_indices() == child % LANES, min_price, load(min_prices, row))
        store(min_prices, row, updated)
        min_price = reduce_min(updated)
        child //= LANES


@jit_inline
def _measure_extent(bidders: Tree, items: Tree, position_count: int) -> float:
    """Find the largest distance from the first item to any point of either cloud."""
    origin = _load_point(items, 0)
    extent = 0.0
    for position in range(position_count):
        extent = max(extent, _compute_distance(bidders, position, origin))
        extent = max(extent, _compute_distance(items, position, origin))
    return extent


@jit_task
def _solve_cloud_pair(
    cloud_index: int,
    bidder_trees: TreeBatch,
    item_trees: TreeBatch,
    tolerance: float,
    assignment: np.ndarray,
    is_proven: np.ndarray,
) -> None:
    """Run one task of ``run_auction``."""
    bidders = get_tree(bidder_trees, cloud_index)
    items = get_tree(item_trees, cloud_index)
    tile_count = count_vectors(items.size)
    position_count = tile_count * LANES
    dtype = items.tiles.dtype
    prices = np.empty(position_count, dtype)
    min_prices = np.empty(len(items.min_indices), dtype)
    item_to_bidder = np.empty(position_count, np.intp)
    bidder_to_item = np.empty(position_count, np.intp)
    slacks = np.empty(position_count, np.float64)
    stack = np.empty(items.level_count * LANES, dtype)
    min_prices[:] = np.inf
    for position in range(position_count):
        prices[position] = 0 if items.indices[position] < items.size else np.inf
        item_to_bidder[position] = _UNASSIGNED
        bidder_to_item[position] = _UNASSIGNED

    # Epsilon must be large enough to change a price, and prices stay within a few extents.
    extent = _measure_extent(bidders, items, position_count)
    machine_epsilon = np.finfo(dtype).eps
    epsilon = extent / 16
    min_epsilon = 16 * extent * machine_epsilon
    while True:
        for tile in range(tile_count):
            _update_min_prices(items, prices, min_prices, tile)

        # Each unassigned bidder bids, and then whichever bidder it displaces.
        for position in range(position_count):
            if bidders.indices[position] >= bidders.size or bidder_to_item[position] >= 0:
                continue
            bidder = position
            while bidder >= 0:
                point = _load_point(bidders, bidder)
                item, cost, second_cost = _find_cheapest_item(
                    items, prices, min_prices, stack, point
                )
                bid = prices[item] + epsilon + (second_cost - cost if second_cost < np.inf else 0)
                prices[item] = max(bid, prices[item] * (1 + 2 * machine_epsilon) + 1e-30)
                _update_min_prices(items, prices, min_prices, item // LANES)
                displaced_bidder = item_to_bidder[item]
                item_to_bidder[item] = bidder
                bidder_to_item[bidder] = item
                bidder = displaced_bidder

        # The sum of the slacks is the duality gap between the total and its lower bound.
        total = 0.0
        duality_gap = 0.0
        for bidder in range(position_count):
            slacks[bidder] = 0
            item = bidder_to_item[bidder]
            if item >= 0:
                point = _load_point(bidders, bidder)
                distance = _compute_distance(items, item, point)
                _, cost, _ = _find_cheapest_item(items, prices, min_prices, stack, point)
                slacks[bidder] = distance + prices[item] - cost
                total += distance
                duality_gap += slacks[bidder]
                assignment[cloud_index, bidders.indices[bidder]] = items.indices[item]
        rounding_error = items.size * min_epsilon / 4
        allowed_gap = tolerance * (total - duality_gap)
        is_proven[cloud_index] = total == 0 or duality_gap + rounding_error <= allowed_gap
        if is_proven[cloud_index] or epsilon <= min_epsilon:
            return

        # The next phase keeps the pairs that satisfy its smaller epsilon.
        epsilon = max(epsilon / _EPSILON_DIVISOR, min_epsilon)
        root = items.level_starts[items.level_count - 1]
        lowest_price = reduce_min(load(min_prices, root * LANES))
        for position in range(position_count):
            prices[position] -= lowest_price
            if slacks[position] > epsilon:
                item_to_bidder[bidder_to_item[position]] = _UNASSIGNED
                bidder_to_item[position] = _UNASSIGNED


_solve_cloud_pair_loop = make_parallel_loop(_solve_cloud_pair)


@jit_kernel
def run_auction(
    thread_pool: ThreadPool,
    bidder_trees: TreeBatch,
    item_trees: TreeBatch,
    tolerance: float,
    assignment: np.ndarray,
    is_proven: np.ndarray,
) -> None:
    """Match each pair of equally large clouds one to one.

    Args:
        thread_pool: From ``get_thread_pool``.
        bidder_trees: The trees of the first clouds.
        item_trees: The trees of the second clouds.
        tolerance: The allowed excess over the optimal cost, as a fraction of it.
        assignment: Output for each bidder's item index, ``(B, N)``.
        is_proven: Output, ``(B,)``: whether the dtype's precision sufficed to prove ``tolerance``.
    """
    arguments = (bidder_trees, item_trees, tolerance, assignment, is_proven)
    _solve_cloud_pair_loop(thread_pool, len(assignment), arguments)
