"""Measure the error of volumes, and how often their 90% range holds the true one.

POINTMEND_TEST_DATA must hold what ``benchmarks.accuracy`` needs, the Scan2CAD pairs, and
``meshes/scanned/stanford-bunny.obj``.
"""

import argparse
import os
from pathlib import Path

import numpy as np

import pointmend
from benchmarks.scenes import MIN_IOU
from benchmarks.solids import estimate_mesh_volume, estimate_normalized_volume
from benchmarks.timing import print_header, print_row
from pointmend import inference, io
from pointmend.data import MeshDataModule, VariedDataModule
from pointmend.geometry.frames import compute_box_frame
from pointmend.inference import Surroundings
from pointmend.inference.meshing.enclosure import Enclosure
from pointmend.inference.meshing.measured_field import thin_to_noise_level
from pointmend.inference.volume_range import compute_volume_range
from pointmend.structures import Mesh, PointCloud
from pointmend.synthetic.scenes import best_matches, table_scene
from pointmend.synthetic.sensors.depth_frames import simulate_capture
from pointmend.synthetic.sensors.extended import scan_without_noise, simulate_extended_capture

EXTENDED_SCAN_PROBABILITY = 0.3
BUNNY_VIEW_COUNT = 12
TABLE_SEEDS = range(1000, 1010)
MIN_TRUE_VOLUME = 0.001  # at a box diagonal of 1; a smaller shape consists of sheets


def collect_evidence(completed, true_volume):
    """Return a completed scan's ``Evidence``, and the true volume in the same frame."""
    return completed.surface.summarize_evidence(), true_volume / completed.scan.placement.size**3


def complete_capture(model, capture):
    """Complete a simulated scan, with the viewpoint and the support if its sensor gives them."""
    viewpoint = capture.sensor.get("viewpoint")
    cloud = PointCloud(capture.points, viewpoint=None if viewpoint is None else viewpoint[0])
    surroundings = Surroundings(capture.sensor.get("support"))
    (completed,) = model.complete_many([cloud], surroundings=[surroundings])
    return completed


def iterate_simulated_rows(model, data, split, count):
    """Yield a row of ``collect_evidence`` for random solids of a split, from random sensors.

    A ``count`` above the size of the split scans its shapes repeatedly.
    """
    source = data.source(split)
    rng = np.random.default_rng(0)
    for index in np.resize(rng.permutation(len(source.shapes)), count):
        mesh = source.get_mesh(index).normalised()
        true_volume = estimate_normalized_volume(mesh)
        if true_volume > MIN_TRUE_VOLUME:
            is_extended = rng.random() < EXTENDED_SCAN_PROBABILITY
            capture = (simulate_extended_capture if is_extended else simulate_capture)(mesh, rng)
            yield collect_evidence(complete_capture(model, capture), true_volume)


def iterate_table_rows(model):
    """Yield a row for each object that is found in the depth frames of generated tables."""
    for seed in TABLE_SEEDS:
        scene = table_scene(seed)
        segmentation = inference.segment(scene.cloud)
        objects = model.complete_objects(segmentation).objects
        for true_label, (label, iou) in best_matches(scene.labels, segmentation.labels).items():
            if iou >= MIN_IOU:
                volume = estimate_mesh_volume(scene.meshes[true_label - 1])
                yield collect_evidence(objects[label - 1], volume)


def iterate_bunny_rows(model, data_directory):
    """Yield a row for each of several simulated range scans of the Stanford bunny."""
    path = Path(data_directory, "meshes/scanned/stanford-bunny.obj")
    mesh = Mesh(*io.read_mesh(path)).normalised()
    true_volume = estimate_normalized_volume(mesh)
    rng = np.random.default_rng(0)
    for _ in range(BUNNY_VIEW_COUNT):
        (completed,) = model.complete_many([scan_without_noise(mesh, rng).points])
        yield collect_evidence(completed, true_volume)


def estimate_enclosed_volume(points):
    """Estimate the volume of a complete cloud, as the space that it hides from outside."""
    frame = compute_box_frame(points)
    scan = thin_to_noise_level(frame.enter(points))
    lower = scan.points.min(0)
    upper = scan.points.max(0)
    probes = np.random.default_rng(0).uniform(lower, upper, (100_000, 3))
    is_inside = Enclosure(scan.points, scan.spacing).compute_depths(probes) > 0
    return is_inside.mean() * np.prod(upper - lower) * frame.size**3


def iterate_real_rows(model, data_directory, directories):
    """Yield a row for each real pair in ``directories``."""
    for directory in directories:
        for path in sorted(Path(data_directory, directory, "partial").iterdir()):
            target = io.read_points(path.parents[1] / "complete" / path.name)
            (completed,) = model.complete_many([io.read_cloud(path)])
            yield collect_evidence(completed, estimate_enclosed_volume(target))


def print_coverage(name, rows):
    """Print the counts below and above their ranges, the volume errors, and the ranges' width."""
    evidences, true_volumes = zip(*rows, strict=True)
    lower, upper = np.array([compute_volume_range(evidence) for evidence in evidences]).T
    errors = np.abs([evidence.volume for evidence in evidences] / np.array(true_volumes) - 1)
    counts = (len(errors), np.sum(true_volumes < lower), np.sum(true_volumes > upper))
    percentages = [f"{reduce(errors):.0%}" for reduce in (np.median, np.mean, np.max)]
    print_row(name, *counts, *percentages, f"{np.median(upper / lower.clip(1e-30)):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="default")
    parser.add_argument("--meshes", help="a directory of meshes with a test split")
    parser.add_argument("--count", type=int, default=100, help="scans of each dataset")
    options = parser.parse_args()
    data_directory = os.environ["POINTMEND_TEST_DATA"]
    model = pointmend.load(options.model)
    datasets = {"Generated": VariedDataModule()}
    if options.meshes:
        datasets["Meshes"] = MeshDataModule(options.meshes)

    columns = ("Count", "Below", "Above", "Median error", "Mean", "Maximum", "Upper over lower")
    print_header("Scans", *columns)
    for name, data in datasets.items():
        print_coverage(name, iterate_simulated_rows(model, data, "test", options.count))
    print_coverage("Generated tables", iterate_table_rows(model))
    print_coverage("Bunny", iterate_bunny_rows(model, data_directory))
    sensor_directories = ("scans/redwood", "pairs/ycbv", "pairs/lmo")
    print_coverage("Sensor pairs", iterate_real_rows(model, data_directory, sensor_directories))
    print_coverage("Scan2CAD", iterate_real_rows(model, data_directory, ["pairs/scan2cad"]))


if __name__ == "__main__":
    main()
