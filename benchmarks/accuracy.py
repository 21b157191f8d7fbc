"""Score a network's own points on real scans, as CD-L1 x 1,000.

POINTMEND_TEST_DATA must hold ``pcn_dev``, PCN pairs in the ShapeNetCompletion layout, and
``scans/redwood``, ``pairs/ycbv`` and ``pairs/lmo``, each with depth-sensor scans under ``partial``
and their shapes under ``complete``.
"""

import argparse
import os
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

import pointmend
from benchmarks.timing import print_header, print_row
from pointmend import io, ops
from pointmend.data.categories import get_category_name
from pointmend.geometry.frames import compute_box_frame
from pointmend.geometry.surface_sampling import sample_surface
from pointmend.structures import Mesh
from pointmend.structures.similarity import UPRIGHT_ROTATIONS, build_rotation_matrix

TARGET_POINT_COUNT = 16384


def compute_chamfer_score(prediction, target):
    """Compute CD-L1 x 1,000 between two clouds, ``(N, 3)`` and ``(M, 3)``."""
    batches = (torch.from_numpy(np.float32(cloud))[None] for cloud in (prediction, target))
    return 1e3 * ops.chamfer(*batches).item()


def iterate_pcn_pairs(data_directory):
    """Yield the category, the scan and the target cloud of each development pair."""
    split_directory = Path(data_directory, "pcn_dev", "test")
    for path in sorted(split_directory.glob("complete/*/*.pcd")):
        synset = path.parent.name
        scan = io.read_points(split_directory / "partial" / synset / path.stem / "00.pcd")
        yield get_category_name(synset), scan, io.read_points(path)


def iterate_sensor_pairs(data_directory):
    """Yield the name, the scan and the target of each sensor pair, scaled to a diagonal of 1.

    A target is a mesh, which has no faces if its file has none.
    """
    for directory in ("scans/redwood", "pairs/ycbv", "pairs/lmo"):
        for path in sorted(Path(data_directory, directory, "partial").iterdir()):
            target = Mesh(*io.read_mesh(path.parents[1] / "complete" / path.name))
            scale = 1 / compute_box_frame(target.vertices).size
            yield path.stem, io.read_points(path) * scale, target.scaled(scale)


def sample_target_points(mesh):
    """Sample ``TARGET_POINT_COUNT`` points from a mesh, or from its vertices if it has no faces."""
    rng = np.random.default_rng(0)
    if len(mesh.faces):
        return sample_surface(mesh, TARGET_POINT_COUNT, rng)
    return rng.permutation(mesh.vertices)[:TARGET_POINT_COUNT]


def complete_in_random_frame(model, scan, rng, up="y", **options):
    """Complete a scan under a random heading, scale and offset, and transform the result back.

    The scan is rotated so that ``up`` is its up axis, which the model has to estimate.
    """
    rotation = build_rotation_matrix("y", rng.uniform(0, 2 * np.pi)) @ UPRIGHT_ROTATIONS[up]
    scale = 10 ** rng.uniform(-2, 3)
    offset = rng.normal(0, 100, 3)
    completed = model.complete(scan @ rotation * scale + offset, **options)
    return (completed - offset) / scale @ rotation.T


def score_pcn_pairs(model, data_directory):
    """Score the development pairs, and return each category's rows.

    A row has the scores of the scan alone, and of the network's points in the canonical frame, with
    a random heading, and with any of the six up axes.
    """
    rng = np.random.default_rng(0)
    rows = defaultdict(list)
    pairs = iterate_pcn_pairs(data_directory)
    for (category, scan, target), up in zip(pairs, cycle(UPRIGHT_ROTATIONS)):
        clouds = (
            scan,
            model.complete(scan, frame="canonical", keep_scan=False),
            complete_in_random_frame(model, scan, rng, "y", keep_scan=False),
            complete_in_random_frame(model, scan, rng, up, keep_scan=False),
        )
        rows[category].append([compute_chamfer_score(cloud, target) for cloud in clouds])
    return rows


def format_scores(scores):
    """Format scores as table cells."""
    return [f"{score:.2f}" for score in scores]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="default")
    model = pointmend.load(parser.parse_args().model)
    data_directory = os.environ["POINTMEND_TEST_DATA"]

    print_header("Category", "Pairs", "The scan alone", "Canonical", "Rotated", "Any axis up")
    rows_by_category = score_pcn_pairs(model, data_directory)
    for category, rows in rows_by_category.items():
        print_row(category, len(rows), *format_scores(np.mean(rows, 0)))
    means = np.mean([np.mean(rows, 0) for rows in rows_by_category.values()], 0)
    print_row("Mean", sum(map(len, rows_by_category.values())), *format_scores(means))

    print_header("Sensor scan", "The scan alone", "The network's points")
    rows = []
    for name, scan, target in iterate_sensor_pairs(data_directory):
        target_points = sample_target_points(target)
        clouds = (scan, model.complete(scan, keep_scan=False))
        rows.append([compute_chamfer_score(cloud, target_points) for cloud in clouds])
        print_row(name, *format_scores(rows[-1]))
    print_row("Mean", *format_scores(np.mean(rows, 0)))


if __name__ == "__main__":
    main()
