"""Time the steps around the networks: preparing, edge labels, EMD and MMD.

With POINTMEND_TEST_DATA, meshes come from its ``meshes`` directory and reference cars from its
``shapes/shapenet_part.h5``. Otherwise both are generated.
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
import trimesh
from scipy.optimize import linear_sum_assignment

from benchmarks.timing import describe_machine, measure_seconds, print_header, print_row
from pointmend import ops
from pointmend.data.datasets.kitti_references import load_reference_cars
from pointmend.data.prepare.shapes import prepare_shapes
from pointmend.geometry import EdgeLabeller
from pointmend.geometry.retrieval import ChamferIndex
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.synthetic import generate_shape

DATA_DIRECTORY = os.environ.get("POINTMEND_TEST_DATA")
RNG = np.random.default_rng(0)
MMD_QUERY_COUNT = 32
BRUTE_FORCE_QUERY_COUNT = 6


def sample_clouds(category: str, seeds: range, point_count: int) -> torch.Tensor:
    """Sample generated shapes: ``(len(seeds), point_count, 3)``."""
    meshes = (generate_shape(category, seed) for seed in seeds)
    return torch.tensor(np.stack([sample_surface(mesh, point_count, RNG) for mesh in meshes]))


def time_call(function, *arguments):
    """Call a function once, and return its result and the seconds that it took."""
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def format_milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms"


def benchmark_preparation(directory: Path) -> None:
    """Time the preparation of a dataset from meshes, and its edge labels."""
    mesh_directory = Path(DATA_DIRECTORY or directory, "meshes")
    if not DATA_DIRECTORY:
        mesh_directory.mkdir()
        for index in range(64):
            trimesh.Trimesh(*generate_shape("chair", index)).export(mesh_directory / f"{index}.obj")
    prepare_shapes(mesh_directory, directory / "warmup")
    report, seconds = time_call(prepare_shapes, mesh_directory, directory / "prepared")
    print_row("Preparing meshes, 8 views", f"{report.written / seconds:.0f} shapes/s", "", "")
    clouds = sample_clouds("chair", range(16), 16384)
    seconds = measure_seconds(partial(EdgeLabeller().label, clouds))
    print_row("Labeling edges", f"{len(clouds) / seconds:.0f} shapes/s", "", "")


def benchmark_emd() -> None:
    """Time the approximate EMD, and the exact assignment where that is feasible."""
    source, target = sample_clouds("chair", range(2), 2048)[:, None]
    seconds = measure_seconds(partial(ops.emd, source, target))
    _, exact_seconds = time_call(lambda: linear_sum_assignment(torch.cdist(source, target)[0]))
    print_row(
        "EMD, 2,048 points",
        format_milliseconds(seconds),
        f"scipy {format_milliseconds(exact_seconds)}",
        f"{exact_seconds / seconds:.0f}x",
    )
    _, seconds = time_call(ops.emd, *sample_clouds("chair", range(2), 16384)[:, None])
    print_row("EMD, 16,384 points", format_milliseconds(seconds), "", "")


def search_by_brute_force(queries: torch.Tensor, cars: torch.Tensor) -> list[torch.Tensor]:
    """Return each query's smallest Chamfer distance to any car."""
    return [
        min(ops.chamfer(query.expand(len(batch), -1, -1), batch).min() for batch in cars.split(50))
        for query in queries
    ]


def benchmark_mmd() -> None:
    """Time the search for the nearest car. The queries are noisy, so none is in the collection."""
    if DATA_DIRECTORY:
        source = load_reference_cars(Path(DATA_DIRECTORY, "shapes", "shapenet_part.h5"))
        clouds = [source.complete(index) for index in range(len(source.shapes))]
        cars = torch.tensor(np.stack(clouds))
    else:
        cars = sample_clouds("car", range(1000), 2048)
    index, seconds = time_call(ChamferIndex, cars)
    print_row(f"MMD: indexing {len(cars):,} cars, once", format_milliseconds(seconds), "", "")
    for point_count in (2048, 16384):
        queries = sample_clouds("car", range(5000, 5000 + MMD_QUERY_COUNT), point_count)
        queries += 0.005 * torch.randn_like(queries)
        checked_queries = queries[:BRUTE_FORCE_QUERY_COUNT]
        expected, total_seconds = time_call(search_by_brute_force, checked_queries, cars)
        actual = [distance for _, distance in index.nearest(checked_queries)]
        np.testing.assert_allclose(actual, expected, rtol=1e-5)
        brute_force_seconds = total_seconds / len(checked_queries)
        seconds = measure_seconds(partial(index.nearest, queries)) / len(queries)
        print_row(
            f"MMD of one car of {point_count:,} points",
            f"{seconds * 1e3:.1f} ms",
            f"Chamfer to each {format_milliseconds(brute_force_seconds)}",
            f"{brute_force_seconds / seconds:.0f}x",
        )


def main() -> None:
    print(describe_machine())
    print_header("Work", "Ours", "Baseline", "Ratio")
    with tempfile.TemporaryDirectory() as directory:
        os.environ["POINTMEND_CACHE"] = f"{directory}/cache"
        benchmark_preparation(Path(directory))
    benchmark_emd()
    benchmark_mmd()


if __name__ == "__main__":
    main()
