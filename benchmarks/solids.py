"""Score the surfaces, meshes and uncertainty of ``complete``, with its default options.

POINTMEND_TEST_DATA must hold what ``benchmarks.strays`` needs.
"""

import argparse
import json
import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

import pointmend
from benchmarks.accuracy import (
    compute_chamfer_score,
    format_scores,
    iterate_pcn_pairs,
    iterate_sensor_pairs,
    sample_target_points,
)
from benchmarks.strays import iterate_masked_objects
from benchmarks.timing import describe_machine, measure_seconds, print_header, print_row
from pointmend import io
from pointmend.data import MeshDataModule, VariedDataModule
from pointmend.geometry.frames import compute_box_frame
from pointmend.geometry.neighbors import find_k_nearest, find_nearest
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.structures import Mesh
from pointmend.synthetic.occupancy import compute_occupancy

MIN_SOLID_VOLUME = 0.01  # at a box diagonal of 1; a smaller shape consists of sheets
COLUMNS = ("Points", "Mesh", "Thickness", "Rank correlation", "Within bound", "Volume error")


class SurfaceScores(NamedTuple):
    """The values of ``COLUMNS``."""

    cloud_chamfer: float
    mesh_chamfer: float
    thickness: float
    rank_correlation: float  # of the errors and their bounds
    fraction_within_bound: float
    volume_error: float  # relative; NaN if the target has no volume


def compute_thickness(points):
    """Compute the median ratio of the smallest to the largest singular value of 24 neighbors."""
    _, indices = find_k_nearest(points[::8], points, 24)
    neighbors = points[indices]
    singular_values = np.linalg.svdvals(neighbors - neighbors.mean(1, keepdims=True))
    return np.median(singular_values[:, 2] / singular_values[:, 0])


def estimate_normalized_volume(mesh):
    """Estimate the volume of a mesh, which need not be watertight, at a box diagonal of 1."""
    mesh = mesh.normalised()
    low = mesh.vertices.min(0)
    high = mesh.vertices.max(0)
    points = np.random.default_rng(0).uniform(low, high, (20_000, 3))
    return compute_occupancy(mesh, points).mean() * np.prod(high - low)


def estimate_mesh_volume(mesh):
    """Estimate the volume of a mesh, which need not be watertight, in its own units."""
    return estimate_normalized_volume(mesh) * compute_box_frame(mesh.vertices).size ** 3


def compute_errors_and_bounds(cloud, target):
    """Return the filled points' distances to the mesh ``target``, and their ``uncertainty``.

    A target without faces adds its own point spacing to the distances.
    """
    is_filled = ~cloud.attributes["measured"]
    target_points = target.vertices
    if len(target.faces):
        target_points = sample_surface(target, 100_000, np.random.default_rng(0))
    errors, _ = find_nearest(cloud.points[is_filled], target_points)
    return errors, cloud.attributes["uncertainty"][is_filled]


def score_surface(model, scan, target):
    """Complete a scan, and compare it with the mesh ``target``, whose box diagonal is 1."""
    (completed,) = model.complete_many([scan])
    mesh = completed.mesh()
    cloud = completed.cloud()
    target_points = sample_target_points(target)
    errors, bounds = compute_errors_and_bounds(cloud, target)
    volume = estimate_normalized_volume(target) if len(target.faces) else 0
    return SurfaceScores(
        cloud_chamfer=compute_chamfer_score(cloud.points, target_points),
        mesh_chamfer=compute_chamfer_score(sample_target_points(mesh), target_points),
        thickness=compute_thickness(cloud.points[~cloud.attributes["measured"]]),
        rank_correlation=spearmanr(errors, bounds).statistic,
        fraction_within_bound=(errors <= bounds).mean(),
        volume_error=abs(mesh.volume() / volume - 1) if volume > MIN_SOLID_VOLUME else np.nan,
    )


def iterate_held_out_pairs(data, split, count):
    """Yield the scans and meshes of ``count`` random shapes from a split of a DataModule."""
    source = data.source(split)
    rng = np.random.default_rng(0)
    for index in rng.permutation(len(source.shapes))[:count]:
        yield source.scan(index, 0, rng), source.get_mesh(index)


def iterate_ycb_volume_ratios(model, data_directory):
    """Yield each YCB-Video object's name, and its completed volume over that of its model."""
    directory = Path(data_directory, "scenes", "ycbv_1")
    annotations = json.loads((directory / "objects.json").read_text())["objects"]
    objects = iterate_masked_objects(data_directory, 0)
    for annotation, (name, scan, _) in zip(annotations, objects, strict=True):
        target = Mesh(*io.read_mesh(directory / annotation["mesh"]))
        volume = estimate_mesh_volume(target)
        yield name, model.complete_mesh(scan).volume() / volume


def print_summary(name, rows):
    """Print the means of a list of ``SurfaceScores``, but the median of the volume errors."""
    *means, fraction_within_bound, _ = np.mean(rows, 0)
    volume_errors = [row.volume_error for row in rows if not np.isnan(row.volume_error)]
    volume_cell = f"{np.median(volume_errors):.0%} ({len(volume_errors)})" if volume_errors else ""
    print_row(name, len(rows), *format_scores(means), f"{fraction_within_bound:.0%}", volume_cell)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="default")
    parser.add_argument("--meshes", help="a directory of meshes with a test split")
    parser.add_argument("--count", type=int, default=60, help="held-out shapes of each dataset")
    options = parser.parse_args()
    data_directory = os.environ["POINTMEND_TEST_DATA"]
    model = pointmend.load(options.model)

    print_header("Scans", "Count", *COLUMNS)
    sensor_rows = []
    for name, scan, target in iterate_sensor_pairs(data_directory):
        sensor_rows.append(score_surface(model, scan, target))
        print_summary(name, sensor_rows[-1:])
    print_summary("All sensor pairs", sensor_rows)
    no_faces = np.empty((0, 3), int)
    pcn_pairs = [
        (scan, Mesh(target, no_faces)) for _, scan, target in iterate_pcn_pairs(data_directory)
    ]
    groups = {
        "PCN pairs": pcn_pairs,
        "Generated": iterate_held_out_pairs(VariedDataModule(), "test", options.count),
    }
    if options.meshes:
        meshes = MeshDataModule(options.meshes)
        groups["Meshes"] = iterate_held_out_pairs(meshes, "test", options.count)
    for name, pairs in groups.items():
        print_summary(name, [score_surface(model, scan, target) for scan, target in pairs])

    print_header("YCB-Video object", "Volume error")
    for name, ratio in iterate_ycb_volume_ratios(model, data_directory):
        print_row(name, f"{ratio - 1:+.0%}")

    print(f"\n{describe_machine()}")
    print_header("One scan, warm", "Median seconds", "Maximum")
    for method in (model.complete, model.complete_mesh):
        seconds = [measure_seconds(partial(method, scan)) for scan, _ in pcn_pairs[::8]]
        print_row(method.__name__, f"{np.median(seconds):.2f}", f"{max(seconds):.2f}")


if __name__ == "__main__":
    main()
