"""Time the public operators against pykdtree, scipy and fpsample, at equal thread counts.

Every timing includes building the search structure. The allocator keeps freed memory for all
libraries, as it does in training. Set POINTMEND_TEST_DATA to a directory that contains ``pcn_dev``
(PCN pairs in the ShapeNetCompletion layout) to add real pairs.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import fpsample
import numpy as np
import torch
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from threadpoolctl import threadpool_limits

from benchmarks.timing import describe_machine, measure_seconds, print_header, print_row
from pointmend import io, ops
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.synthetic import generate_shape
from pointmend.training.memory import keep_freed_memory

CloudPair = tuple[np.ndarray, np.ndarray]  # queries (Q, 3) and points (N, 3)
Implementations = dict[str, Callable[[], object]]  # one call for "ours" and for each peer

NEIGHBOR_COUNT = 16
BALL_SIZE = 32
BATCH_SIZE = 32
MAX_BATCHED_POINTS = 16384


def generate_cases(sizes: list[int], seed: int = 0) -> Iterator[tuple[str, list[CloudPair]]]:
    """Yield a labeled pair of surface clouds and one of Gaussian clouds, for each size."""
    rng = np.random.default_rng(seed)
    chair = generate_shape("chair", "benchmark")
    for size in sizes:
        surface = sample_surface(chair, size, rng)
        noisy_surface = surface + 0.005 * rng.standard_normal((size, 3), np.float32)
        yield f"surface {size:,}", [(noisy_surface, sample_surface(chair, size, rng))]
        a, b = 0.2 * rng.standard_normal((2, size, 3), np.float32)
        yield f"blob {size:,}", [(a, b)]


def read_pcn_pairs(split_directory: Path) -> list[CloudPair]:
    """Read the first partial view and the complete cloud of each shape of a PCN split."""
    pairs = []
    for path in sorted(split_directory.glob("complete/*/*.pcd")):
        partial_path = split_directory / "partial" / path.parent.name / path.stem / "00.pcd"
        pairs.append((io.read_points(partial_path), io.read_points(path)))
    return pairs


def to_batch(cloud: np.ndarray) -> torch.Tensor:
    """View a cloud as a batch of one."""
    return torch.from_numpy(cloud)[None]


def make_peer_searches(query: np.ndarray, points: np.ndarray, **options: float) -> Implementations:
    """Make the calls that build and query each peer's tree."""
    workers = torch.get_num_threads()

    def query_scipy() -> object:
        tree = cKDTree(points, balanced_tree=False)  # its faster setting
        return tree.query(query, workers=workers, **options)

    return {"pykdtree": lambda: KDTree(points).query(query, **options), "scipy": query_scipy}


def make_chamfer_calls(a: np.ndarray, b: np.ndarray) -> Implementations:
    """Make the Chamfer distance calls, and check that they agree."""
    a_to_b = make_peer_searches(a, b)
    b_to_a = make_peer_searches(b, a)

    def run_peer(name: str) -> float:
        return (a_to_b[name]()[0].mean() + b_to_a[name]()[0].mean()) / 2

    run_operator = partial(ops.chamfer, to_batch(a), to_batch(b))
    np.testing.assert_allclose(run_operator(), run_peer("pykdtree"), rtol=1e-4)
    return {"ours": run_operator} | {name: partial(run_peer, name) for name in a_to_b}


def run_each(calls: list[Implementations], name: str) -> list[object]:
    """Run one library's implementation of each call."""
    return [implementations[name]() for implementations in calls]


def make_batched_chamfer_calls(pairs: list[CloudPair]) -> Implementations:
    """Make the calls for a batch. The peers have no batches, so they loop over the pairs."""
    calls = [make_chamfer_calls(*pair) for pair in pairs]
    a, b = (torch.from_numpy(np.stack(clouds)) for clouds in zip(*pairs, strict=True))
    loops = {name: partial(run_each, calls, name) for name in calls[0]}
    return loops | {"ours": partial(ops.chamfer, a, b)}


def make_knn_calls(query: np.ndarray, points: np.ndarray) -> Implementations:
    """Make the kNN calls, and check that they agree."""
    run_operator = partial(ops.knn, to_batch(query), to_batch(points), NEIGHBOR_COUNT)
    peers = make_peer_searches(query, points, k=NEIGHBOR_COUNT)
    np.testing.assert_allclose(run_operator()[0][0], peers["pykdtree"]()[0], atol=1e-6)
    return {"ours": run_operator} | peers


def make_ball_query_calls(query: np.ndarray, points: np.ndarray, radius: float) -> Implementations:
    """Make the ball query calls. The peers return the nearest k instead of the first k."""
    run_operator = partial(ops.ball_query, to_batch(query), to_batch(points), radius, BALL_SIZE)
    peers = make_peer_searches(query, points, k=BALL_SIZE, distance_upper_bound=radius)
    return {"ours": run_operator} | peers


def make_sampling_calls(_query: np.ndarray, points: np.ndarray) -> Implementations:
    """Make the calls that sample half of the points. fpsample runs with five tree heights."""
    count = len(points) // 2
    median_height = len(points).bit_length() // 2
    peers = {
        f"fpsample h={height}": partial(
            fpsample.bucket_fps_kdline_sampling, points, count, height, 0
        )
        for height in range(median_height - 2, median_height + 3)
    }
    return {"ours": partial(ops.farthest_point_sample, to_batch(points), count)} | peers


OPERATORS: dict[str, Callable[[np.ndarray, np.ndarray], Implementations]] = {
    "Chamfer": make_chamfer_calls,
    f"kNN, k = {NEIGHBOR_COUNT}": make_knn_calls,
    "ball, r = 0.02": partial(make_ball_query_calls, radius=0.02),
    "ball, r = 0.1": partial(make_ball_query_calls, radius=0.1),
    "sampling half": make_sampling_calls,
}


def print_timings(operator: str, label: str, calls: list[Implementations]) -> None:
    """Print the mean time of a call, for this library and for the fastest peer."""
    milliseconds = {
        name: measure_seconds(partial(run_each, calls, name)) * 1e3 / len(calls)
        for name in calls[0]
    }
    operator_time = milliseconds.pop("ours")
    peer, peer_time = min(milliseconds.items(), key=lambda item: item[1])
    speedup = f"{peer_time / operator_time:.1f}x"
    print_row(operator, label, f"{operator_time:.2f}", peer, f"{peer_time:.2f}", speedup)


def print_batched_chamfer_timings(sizes: list[int]) -> None:
    """Print the Chamfer timings for batches of different clouds."""
    cases_by_seed = (generate_cases(sizes, seed) for seed in range(BATCH_SIZE))
    for cases in zip(*cases_by_seed, strict=True):
        label, _ = cases[0]
        calls = make_batched_chamfer_calls([pairs[0] for _, pairs in cases])
        print_timings(f"Chamfer, batch of {BATCH_SIZE}", label, [calls])


def main() -> None:
    """Print a table of timings."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--sizes", type=int, nargs="+", default=[2048, 16384, 200_000])
    parser.add_argument("--only", default="", help="a prefix of the names of the operators to run")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    threadpool_limits(options.threads, "openmp")
    keep_freed_memory()

    cases = list(generate_cases(options.sizes))
    data_directory = os.environ.get("POINTMEND_TEST_DATA")
    if data_directory:
        cases.append(("development pairs", read_pcn_pairs(Path(data_directory, "pcn_dev", "test"))))
    print(describe_machine())
    print_header("Operator", "Clouds", "Ours, ms", "Fastest peer", "Peer, ms", "Ratio")
    for operator, make_calls in OPERATORS.items():
        if operator.startswith(options.only):
            for label, pairs in cases:
                print_timings(operator, label, [make_calls(*pair) for pair in pairs])
    if "Chamfer".startswith(options.only):
        sizes = [size for size in options.sizes if size <= MAX_BATCHED_POINTS]
        print_batched_chamfer_timings(sizes)


if __name__ == "__main__":
    main()
